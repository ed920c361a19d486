// Delivering a backlog to nginx. Each contestant's backlog is loaded once, and each run gets a copy of it.

import assert from "node:assert/strict";
import { batches, SOURCES } from "../data/events.ts";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import { signedPosts } from "../peers/queue.ts";
import { type Open, queues } from "../peers/queues.ts";
import { retriedByHand } from "../restante/config.ts";
import { expectAttempts, expectEntries, retryDelays, untilIndexed } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import type { Database } from "../services/postgres.ts";
import { seconds, share } from "../timing.ts";

const [SOURCE] = SOURCES;

export async function retry(rig: Rig) {
  const [count, nginx] = [rig.events(200_000), await rig.nginx()];
  const events = () => batches(rig.options.shape, count, { sources: [SOURCE] });
  const payloads = events().flatMap((batch) => batch.map(({ payload }) => JSON.stringify(payload)));
  const bytes = payloads.reduce((sum, payload) => sum + Buffer.byteLength(payload), 0);
  const config = retriedByHand(nginx, [SOURCE]);

  await using templates = new AsyncDisposableStack();
  const loaded = await rig.restante(config);
  templates.defer(() => loaded.remove());
  await loaded.client.reportAll(events());
  await untilIndexed(loaded.database);
  await loaded.stop();
  await loaded.database.settle();

  const restante = async () => {
    await using server = await rig.restante(config, loaded.database);
    await server.database.checkpoint();
    const taken = await seconds(() => server.client.operate("retry", "status:dead", count));
    await nginx.expect(count, bytes);
    await expectEntries(server.database, count, "status = 'resolved'");
    await expectAttempts(server.database, count, "delivered");
    return { seconds: taken };
  };

  const load = async (open: Open) => {
    const database = templates.use(await rig.postgres.create());
    await using queue = await open(database);
    await share(events(), 2, queue.addBatch);
    await database.settle();
    return database;
  };
  const peers = queues((open) => {
    let template: Database | undefined;
    return async () => {
      template ??= await load(open);
      await using database = await rig.postgres.create(template);
      await using queue = await open(database);
      await database.checkpoint();
      const taken = await seconds(() => queue.work(SOURCE, count, signedPosts(nginx)));
      await nginx.expect(count, bytes);
      assert.equal(await queue.recorded(), count);
      return { seconds: taken };
    };
  });

  await oneByHand(rig, config);
  const contest = await Contest.run(rig, { restante }, peers);
  contest.record(`retry ${number(count)}`, "/s", (run) => count / run.seconds, { times: 2 });
  rig.notes.push("The peers' jobs are already queued when their clock starts. Restante's time includes queueing them.");
}

async function oneByHand(rig: Rig, config: string) {
  const count = 30;
  await using server = await rig.restante(config);
  await server.client.reportAll(batches(rig.options.shape, count));
  for (let id = 1; id <= count; id++) await server.client.operate("retry", `id:${id}`, 1);
  assert.equal((await (await rig.nginx()).take()).posts, count);
  const worst = Math.max(...(await retryDelays(server.database)));
  rig.record(`from starting one retry to sending it, the worst of ${count}`, "ms", worst, { atMost: 200 });
}
