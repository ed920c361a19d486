// pg-boss, with a queue for each source. A finished job stays in its table, as the record of the attempt.

import { PgBoss } from "pg-boss";
import { type Event, SOURCES } from "../data/events.ts";
import type { Database } from "../services/postgres.ts";
import { until } from "../timing.ts";
import { CALLERS, type Queue } from "./queue.ts";

const TUNING = { batchSize: 500, localConcurrency: 4, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 };

export async function pgBoss(database: Database): Promise<Queue> {
  const boss = new PgBoss({ connectionString: database.url, max: CALLERS, schedule: false });
  boss.on("error", (error) => console.error("pg-boss:", error.message));
  await boss.start();
  for (const source of SOURCES) await boss.createQueue(source);
  const count = (where: string) => database.number(`select count(*) from pgboss.job where ${where}`);
  return {
    add: (event) => boss.send(event.source, event),
    addBatch: (events) =>
      boss.insert(
        events[0].source,
        events.map((data) => ({ data })),
      ),
    stored: () => count("true"),
    recorded: () => count("state = 'completed'"),
    async work(source, total, deliver) {
      let delivered = 0;
      await boss.work<Event>(source, TUNING, async (jobs) => {
        await Promise.all(jobs.map((job) => deliver(job.id, job.data)));
        delivered += jobs.length;
      });
      await until("pg-boss to deliver", () => delivered >= total);
      await boss.offWork(source, { wait: true });
    },
    [Symbol.asyncDispose]: () => boss.stop(),
  };
}
