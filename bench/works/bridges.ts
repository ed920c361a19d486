// Draining a backlog through each kind of bridge, and replaying it to the brokers.

import assert from "node:assert/strict";
import { batches, SOURCES } from "../data/events.ts";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import { CONCURRENCY } from "../restante/config.ts";
import type { Restante } from "../restante/server.ts";
import { expectEntries, untilEntries, untilIndexed } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { type Broker, DEAD, ORIGIN } from "../services/broker.ts";
import { Kafka } from "../services/kafka.ts";
import { RabbitMq } from "../services/rabbitmq.ts";
import { seconds } from "../timing.ts";

/** `seconds` is the time to drain. */
type Outcome = { seconds: number; replay?: number };

const [SOURCE] = SOURCES;

const DEAD_LETTERS = `select restante.dead_letter(source => source, event_type => event_type, payload => payload::text,
    error_type => error->>'type', error => error->>'message')
  from json_to_recordset($1) as event(source text, event_type text, payload json, error json)`;

export async function bridges(rig: Rig) {
  const count = rig.events(100_000);
  const events = () => batches(rig.options.shape, count, { sources: [SOURCE] });
  const [rabbitMq, kafka] = [await rig.shared(RabbitMq.start), await rig.shared(Kafka.build)];

  const through = (open: () => Promise<Broker>) => async (): Promise<Outcome> => {
    await using broker = await open();
    for (const batch of events()) await broker.deadLetter(batch);
    assert.equal(await broker.count(DEAD), count);
    await using server = await rig.restante();
    const config = `bridges.bench = { ${broker.bridge}, source = "${SOURCE}" }
      sources.${SOURCE}.concurrency = ${CONCURRENCY}`;
    const taken = await drain(server, config, count);
    await untilIndexed(server.database);
    await server.database.settle();
    const replay = await seconds(() => server.client.operate("retry", "status:dead", count));
    assert.equal(await broker.count(ORIGIN), count);
    await expectEntries(server.database, count, "status = 'resent'");
    return { seconds: taken, replay };
  };

  const postgres = async (): Promise<Outcome> => {
    await using consumer = await rig.postgres.create();
    await using server = await rig.restante();
    await consumer.query(await server.command(["inbox-sql"]));
    for (const batch of events()) await consumer.query(DEAD_LETTERS, [JSON.stringify(batch)]);
    await consumer.settle();
    const config = `databases.consumer.url = "${consumer.url}"
      bridges.bench = { kind = "postgres", database = "consumer" }`;
    return { seconds: await drain(server, config, count) };
  };

  const brokers = {
    rabbitmq: through(() => rabbitMq.open()),
    kafka: through(() => kafka.open(count * rig.options.shape.weight)),
  };
  const contest = await Contest.run(rig, { ...brokers, postgres }, {});
  for (const kind of [...Object.keys(brokers), "postgres"]) {
    contest.record(`drain ${number(count)} from ${kind}`, "/s", (run) => count / run.seconds, undefined, kind);
  }
  for (const kind of Object.keys(brokers)) {
    const name = `replay ${number(count)} to ${kind}`;
    contest.record(name, "/s", (run) => run.replay && count / run.replay, undefined, kind);
  }
  rig.notes.push(
    "Draining includes the server's start. RabbitMQ has durable classic queues and persistent messages.",
    "Kafka is librdkafka's mock cluster: one broker, in memory, that lets a new group start at once.",
  );
}

/** The seconds from starting the server with a bridge until all that was waiting are entries. */
async function drain(server: Restante, config: string, count: number): Promise<number> {
  await server.stop();
  await server.database.checkpoint();
  const taken = await seconds(async () => {
    await server.serve(config);
    await untilEntries(server.database, count);
  });
  await expectEntries(server.database, count, "status = 'dead'");
  return taken;
}
