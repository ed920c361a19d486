// All that the benchmark knows of Restante's schema. It serves to check and to wait, never to do the timed work.

import assert from "node:assert/strict";
import type { Database } from "../services/postgres.ts";
import { until } from "../timing.ts";

export function countEntries(database: Database, where = "true"): Promise<number> {
  return database.number(`select count(*) from restante.entry where ${where}`);
}

export async function expectEntries(database: Database, count: number, where = "true") {
  assert.equal(await countEntries(database, where), count);
}

export async function expectAttempts(database: Database, count: number, result: string) {
  assert.equal(await database.number("select count(*) from restante.attempt where result = $1", [result]), count);
}

/** Waits on the rollups, which are cheap to read. */
export async function untilEntries(database: Database, count: number) {
  const tally = "select coalesce(sum(entries), 0) from restante.tally";
  await until(`there to be ${count} entries`, async () => (await database.number(tally)) === count);
}

/** Waits until each partition has its payload index, but for a last one too small to be given any. */
export async function untilIndexed(database: Database) {
  const lacking = `select count(*) from restante.partition, restante.entry_id
    where first_id <= last_value - 5000 and not exists (
      select from pg_index join pg_class index on index.oid = indexrelid join pg_am on pg_am.oid = index.relam
      where indrelid = to_regclass('restante.entry_content_' || number) and amname = 'gin' and indisvalid)`;
  await until("the payload indexes", async () => (await database.number(lacking)) === 0);
}

/** For each retry operation, the milliseconds from its start to its first attempt. */
export async function retryDelays(database: Database): Promise<number[]> {
  const { rows } = await database.query(`select 1000 * extract(epoch from min(a.started_at - o.started_at)) as delay
    from restante.attempt a join restante.operation o on o.id = a.operation_id group by o.id`);
  return rows.map(({ delay }) => Number(delay));
}

/** No public interface writes so many audit records in reasonable time. */
export async function fillAudit(database: Database, count: number) {
  await database.query(
    `insert into restante.audit (at, actor, address, action, target, reason, detail)
     select now() - ($1 - n) * interval '30 s', 'person' || n % 40, '10.0.0.' || n % 250,
            (array['export.request', 'export.download', 'operation.start', 'user.login'])[1 + n % 4],
            'export ' || n / 4, 'ticket ' || n, jsonb_build_object('count', n % 1000)
     from generate_series(1, $1::integer) n`,
    [count],
  );
}
