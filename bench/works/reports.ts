// Reporting failures. Events are generated before the clock starts, and serialized after it, for every contestant.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { batches, type Event, ndjson } from "../data/events.ts";
import { Random } from "../data/random.ts";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import { CALLERS, type Queue } from "../peers/queue.ts";
import { queues } from "../peers/queues.ts";
import { expectEntries, untilEntries, untilIndexed } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { openPool } from "../services/postgres.ts";
import { seconds, share } from "../timing.ts";

/** `later` is the seconds of work left when the last call was answered, and `disk` is in bytes. */
type Outcome = { seconds: number; later?: number; disk?: number };

const TWICE = { times: 2 };

function onQueues(rig: Rig, count: number, report: (queue: Queue) => Promise<void>) {
  return queues((open) => async (): Promise<Outcome> => {
    await using database = await rig.postgres.create();
    await using queue = await open(database);
    await database.checkpoint();
    const taken = await seconds(() => report(queue));
    assert.equal(await queue.stored(), count);
    return { seconds: taken, disk: await database.size() };
  });
}

export async function batchReports(rig: Rig) {
  const count = rig.events(200_000);
  const events = [...batches(rig.options.shape, count)];
  const restante = async (): Promise<Outcome> => {
    await using server = await rig.restante();
    await server.database.checkpoint();
    const taken = await seconds(() => server.client.reportAll(events));
    const later = await seconds(() => untilIndexed(server.database));
    await expectEntries(server.database, count);
    return { seconds: taken, later, disk: await server.database.size() };
  };
  const peers = onQueues(rig, count, (queue) => share(events, 2, queue.addBatch));
  const contest = await Contest.run(rig, { restante }, peers);
  contest.record(`${number(count)} in batches`, "/s", (run) => count / run.seconds, TWICE);
  contest.record("then until the payload indexes are built", "s", (run) => run.later);
  contest.record("counting that time too", "/s", (run) => count / (run.seconds + (run.later ?? 0)));
  contest.record("disk per entry", "bytes", (run) => run.disk && run.disk / count);
  rig.notes.push("The peers build no index on payloads.");

  const random = new Random(0);
  for (const event of events.flat()) event.key = `evt_${random.hex(3)}`;
  await using server = await rig.restante();
  await server.database.checkpoint();
  rig.record("in batches, each with a key", "/s", count / (await seconds(() => server.client.reportAll(events))));
  await expectEntries(server.database, count);
}

const DEAD_LETTER = {
  name: "dead_letter",
  text: "select restante.dead_letter(source => $1, event_type => $2, payload => $3::text, error_type => $4, error => $5)",
};

function values({ source, event_type, payload, error }: Event): string[] {
  return [source, event_type, JSON.stringify(payload), error.type, error.message];
}

export async function singleReports(rig: Rig) {
  const count = rig.scaled(20_000, 200);
  const events = [...batches(rig.options.shape, count)].flat();
  const http = async (): Promise<Outcome> => {
    await using server = await rig.restante();
    await server.database.checkpoint();
    const taken = await seconds(() => share(events, CALLERS, (event) => server.client.report([event])));
    await expectEntries(server.database, count);
    return { seconds: taken };
  };
  const sql = async (): Promise<Outcome> => {
    await using server = await rig.restante();
    const pool = openPool(server.database.url, CALLERS);
    const report = (event: Event) => pool.query({ ...DEAD_LETTER, values: values(event) });
    await server.database.checkpoint();
    const taken = await seconds(() => share(events, CALLERS, report));
    const later = await seconds(() => untilEntries(server.database, count));
    await pool.end();
    await expectEntries(server.database, count, "status = 'dead'");
    return { seconds: taken, later };
  };
  const peers = onQueues(rig, count, (queue) => share(events, CALLERS, queue.add));
  const contest = await Contest.run(rig, { http, sql }, peers);
  const name = `${number(count)} one at a time`;
  contest.record(`${name}, by HTTP`, "/s", (run) => count / run.seconds, TWICE, "http");
  contest.record(`${name}, by SQL: the calls`, "/s", (run) => count / run.seconds, TWICE, "sql");
  const whole = (run: Outcome) => count / (run.seconds + (run.later ?? 0));
  contest.record(`${name}, by SQL: until all are entries`, "/s", whole, TWICE, "sql");
}

export async function importFile(rig: Rig) {
  for (const count of [1000, rig.events(200_000)]) {
    await using server = await rig.restante();
    const file = join(server.directory, "events.ndjson");
    const lines = batches(rig.options.shape, count).map((batch) => `${ndjson(batch)}\n`);
    await writeFile(file, lines, { flush: true });
    await server.database.checkpoint();
    rig.record(`import ${number(count)}`, "s", await seconds(() => server.command(["import", file])));
    await expectEntries(server.database, count);
  }
}
