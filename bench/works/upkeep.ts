// Starting, idling, and removing entries.

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { SOURCES } from "../data/events.ts";
import { number } from "../figures/table.ts";
import { bothSizes } from "../restante/backlog.ts";
import { check, indexed } from "../restante/pages.ts";
import type { Restante } from "../restante/server.ts";
import { countEntries, expectEntries, untilEntries, untilIndexed } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { cpuSeconds, memory } from "../services/processes.ts";
import { range, seconds } from "../timing.ts";

const IDLE_MEMORY = { atMost: 50 };
const IDLE_SECONDS = 10;

/** The share of one core that the server, and its sessions in PostgreSQL, use while nothing is asked of it. */
async function idleLoad(server: Restante) {
  const sessions = `select pid from pg_stat_activity
    where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()`;
  const backends: number[] = (await server.database.query(sessions)).rows.map(({ pid }) => pid);
  const pids = [server.pid, ...backends];
  // A pool may close a session meanwhile, which then counts as nothing.
  const used = (pid: number) => (existsSync(`/proc/${pid}`) ? cpuSeconds(pid) : 0);
  const before = pids.map(used);
  await sleep(1000 * IDLE_SECONDS);
  const [own, ...others] = pids.map((pid, n) => (100 * Math.max(0, used(pid) - before[n])) / IDLE_SECONDS);
  return { own, postgres: others.reduce((sum, share) => sum + share, 0) };
}

export async function idle(rig: Rig) {
  const backlogs = await bothSizes(rig);
  const { server: loaded, count: most } = backlogs[1];
  await sleep(1000 * IDLE_SECONDS);
  rig.record(`idle after taking ${number(most)} reports: memory`, "MB", memory(loaded.pid, "VmRSS"), IDLE_MEMORY);
  for (const { server, count } of backlogs) {
    const starts = await Array.fromAsync(range(rig.options.runs), () => server.serve());
    rig.record(`at ${number(count)}: start-up, until ready`, "ms", starts, { atMost: 200 });
  }
  for (const page of indexed(rig.options.shape, most)) await check(loaded.client, page);
  await sleep(2000);
  const { own, postgres } = await idleLoad(loaded);
  rig.record("idle after a restart, a login and some pages: memory", "MB", memory(loaded.pid, "VmRSS"), IDLE_MEMORY);
  rig.record("idle: share of a core", "%", own, { atMost: 1 });
  rig.record("idle: share of a core, in PostgreSQL", "%", postgres);
}

export async function purge(rig: Rig) {
  for (const { server, count } of await bothSizes(rig)) {
    const { client, database } = server;
    for (const [action, q, status] of [
      ["purge", "*", "purged"],
      ["restore", "status:purged", "dead"],
    ]) {
      await database.checkpoint();
      rig.record(`${action} ${number(count)}`, "s", await seconds(() => client.operate(action, q, count)));
      await expectEntries(database, count, `status = '${status}'`);
    }
    await database.settle();
  }
}

export async function retention(rig: Rig) {
  for (const { server } of await bothSizes(rig)) {
    const { database } = server;
    const expire = async (name: string, config: string, left: number) => {
      const count = (await countEntries(database)) - left;
      await server.stop();
      await sleep(1000);
      await database.settle();
      const taken = await seconds(() => server.serve(config).then(() => untilEntries(database, left)));
      await expectEntries(database, left);
      if (count > 0) rig.record(`expire ${number(count)} ${name}`, "s", taken);
    };
    await untilIndexed(database);
    const total = await countEntries(database);
    const q = `source:${SOURCES[0]} type:${rig.options.shape.event(0).type}`;
    const { count } = await server.client.preview("purge", q);
    await server.client.operate("purge", q, count);
    await expire("scattered among others", 'retention = { purged = "1s" }', total - count);
    await expire("that are all there is", 'retention = { purged = "1s", resolved = "1s", dead = "1s" }', 0);
  }
  rig.notes.push("Each time is from starting a server with a short retention until the entries are gone.");
}
