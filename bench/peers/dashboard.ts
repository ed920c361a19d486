// @pg-boss/dashboard, over failed jobs that hold the same events as Restante's entries.

import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { Pool } from "undici";
import { batches, type Shape } from "../data/events.ts";
import type { Database } from "../services/postgres.ts";
import { Child, freePort } from "../services/processes.ts";
import { share } from "../timing.ts";
import { pgBoss } from "./pg-boss.ts";

const PAGE = 20;

// Written as failed from the start. Failing them one by one would take long, and leave the table bloated.
const INSERT = `insert into pgboss.job (name, data, output, state, policy, created_on, started_on, completed_on)
  select source, payload, error, 'failed', 'standard', clock_timestamp(), now(), now()
  from json_to_recordset($1) as event(source text, payload jsonb, error jsonb)`;

export async function startDashboard(database: Database, shape: Shape, count: number) {
  {
    await using queue = await pgBoss(database);
    await share(batches(shape, count), 2, (batch) => database.query(INSERT, [JSON.stringify(batch)]));
    assert.equal(await queue.stored(), count);
  }
  await database.settle();
  const port = await freePort();
  const env = { DATABASE_URL: database.url, HOST: "127.0.0.1", PORT: `${port}`, NODE_ENV: "production" };
  const cli = new URL("bin/cli.js", import.meta.resolve("@pg-boss/dashboard/package.json"));
  const child = new Child(process.execPath, [fileURLToPath(cli)], { env });
  await child.listening(port);
  const pool = new Pool(`http://127.0.0.1:${port}`);
  const middle = Math.floor(count / 2);
  const filters = {
    first: "",
    deep: `&page=${Math.floor(middle / PAGE)}`,
    rare: `&data.${shape.unique}=${middle}`,
    common: `&data.${shape.common.join("=")}`,
  };
  return {
    /** Fetches a list, as a page or as the data that the page's router asks for. */
    async get(list: keyof typeof filters, format: "HTML" | "JSON") {
      // Restante's JSON has no count, and `state=all` spares the peer its own wherever it can be spared.
      const start = format === "HTML" ? "/jobs?state=failed" : "/jobs.data?state=all";
      const path = `${start}${filters[list]}`;
      const response = await pool.request({ method: "GET", path });
      const jobs = new Set((await response.body.text()).match(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g)).size;
      assert.deepEqual([path, response.statusCode, jobs], [path, 200, list === "rare" ? 1 : PAGE]);
    },
    [Symbol.asyncDispose]: () => child.stop(),
  };
}
