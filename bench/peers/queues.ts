// Both job queues, as contestants.

import type { Database } from "../services/postgres.ts";
import { graphileWorker } from "./graphile-worker.ts";
import { pgBoss } from "./pg-boss.ts";
import type { Queue } from "./queue.ts";

export type Open = (database: Database) => Promise<Queue>;

export function queues<T>(contestant: (open: Open) => T): Record<string, T> {
  return { "graphile-worker": contestant(graphileWorker), "pg-boss": contestant(pgBoss) };
}
