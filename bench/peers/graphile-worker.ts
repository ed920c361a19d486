// graphile-worker, with a task for each source. It deletes a finished job, so attempts go to a table, in batches.

import { Logger, makeWorkerUtils, type Runner, run } from "graphile-worker";
import type { Event } from "../data/events.ts";
import { CONCURRENCY } from "../restante/config.ts";
import type { Database } from "../services/postgres.ts";
import { until } from "../timing.ts";
import { CALLERS, type Queue } from "./queue.ts";

const BATCH = 500;

const TUNING = {
  concurrentJobs: CONCURRENCY,
  localQueue: { size: BATCH },
  completeJobBatchDelay: 50,
  failJobBatchDelay: 50,
};

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error("graphile-worker:", message);
});

export async function graphileWorker(database: Database): Promise<Queue> {
  const url = new URL(database.url);
  url.searchParams.set("application_name", "graphile");
  const options = { connectionString: url.href, maxPoolSize: CALLERS, logger };
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  await database.query(
    "create table if not exists attempt (job_id bigint primary key, at timestamptz, status integer)",
  );
  const record = "insert into attempt select * from json_populate_recordset(null::attempt, $1)";
  const isPending = "select (exists (select from graphile_worker._private_jobs))::integer";
  let runner: Runner | undefined;
  return {
    add: (event) => utils.addJob(event.source, event),
    addBatch: (events) => utils.addJobs(events.map((payload) => ({ identifier: payload.source, payload }))),
    stored: () => database.number("select count(*) from graphile_worker.jobs"),
    recorded: () => database.number("select count(*) from attempt where status = 200"),
    async work(source, total, deliver) {
      const attempts: object[] = [];
      const writes: Promise<unknown>[] = [];
      let delivered = 0;
      runner = await run({
        ...options,
        noHandleSignals: true,
        parsedCronItems: [],
        preset: { worker: TUNING },
        taskList: {
          [source]: async (event, { job }) => {
            attempts.push({ job_id: job.id, at: new Date(), status: await deliver(job.id, event as Event) });
            if (++delivered % BATCH === 0 || delivered === total) {
              writes.push(database.query(record, [JSON.stringify(attempts.splice(0))]));
            }
          },
        },
      });
      await until("graphile-worker to deliver", () => delivered >= total);
      await Promise.all(writes);
      await until("graphile-worker to settle", async () => (await database.number(isPending)) === 0);
    },
    async [Symbol.asyncDispose]() {
      await runner?.stop();
      await utils.release();
      // Its connections are still closing, and would throw if their database were dropped now.
      const connected = "select count(*) from pg_stat_activity where application_name = 'graphile'";
      await until("graphile-worker to disconnect", async () => (await database.number(connected)) === 0);
    },
  };
}
