// What a person waits for in the dashboard.

import assert from "node:assert/strict";
import { request } from "undici";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import { startDashboard } from "../peers/dashboard.ts";
import { bothSizes, large } from "../restante/backlog.ts";
import { asJson, check, finished, indexed, lists, scanning, time } from "../restante/pages.ts";
import type { Restante } from "../restante/server.ts";
import { fillAudit } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { latency } from "../timing.ts";

const PROMPT = { atMost: 200 };

const METHOD = "A run is the median of eleven requests, or of as many as start within a second.";

export async function pages(rig: Rig) {
  const [{ server, count }, { shape, peers }] = [await rig.shared(large), rig.options];
  await using database = peers ? await rig.postgres.create() : undefined;
  await using dashboard = database && (await startDashboard(database, shape, count));
  const timed = (get: () => Promise<unknown>) => async () => ({ seconds: (await latency(get)) / 1000 });
  const all = lists(shape, count);
  for (const format of ["HTML", "JSON"] as const) {
    for (const list of Object.keys(all) as (keyof typeof all)[]) {
      const page = format === "HTML" ? all[list] : asJson(all[list]);
      const peer = async () => dashboard?.get(list, format);
      await check(server.client, page);
      await peer();
      const own = { restante: timed(() => finished(server.client, page.path)) };
      const contest = await Contest.run(rig, own, { "@pg-boss/dashboard": timed(peer) });
      contest.record(`at ${number(count)}: ${page.name}, ${format}`, "ms", (run) => 1000 * run.seconds, { times: 10 });
    }
  }
  rig.notes.push(METHOD, "Restante lists 50 and the peer 20. The peer counts exactly, but for its unfiltered JSON.");
}

export async function browse(rig: Rig) {
  const { shape } = rig.options;
  const backlogs = await bothSizes(rig);
  for (const { server, count } of backlogs) {
    const { client } = server;
    const record = (name: string, millis: number) => rig.record(`at ${number(count)}: ${name}`, "ms", millis, PROMPT);
    record("login", await latency(() => client.logIn()));
    for (const page of [lists(shape, count).first, ...indexed(shape, count), ...scanning(shape)]) {
      record(page.name, await time(client, page));
    }
    for (const { name, path } of scanning(shape).filter((page) => page.shows === 0)) {
      rig.record(`at ${number(count)}: ${name}, filled in`, "ms", await latency(() => finished(client, path)));
    }
    const preview = (q: string, matches: number) =>
      latency(async () => assert.equal((await client.preview("purge", q)).count, matches));
    record("preview of one payload value", await preview(`payload.${shape.unique}:7`, 1));
    record("preview of all", await preview("*", count));
  }
  rig.record("WebAssembly, as served", "KB", (await wasmBytes(backlogs[0].server)) / 1000);
  rig.notes.push(METHOD, "A slow search shows what it has, fills in for two seconds, and then offers to go on.");
}

async function wasmBytes(server: Restante): Promise<number> {
  const path = (await server.client.get("/")).match(/href="([^"]+\.wasm)"/)?.[1];
  assert(path, "this binary was built without its islands");
  const { body } = await request(new URL(path, server.url), { headers: { "accept-encoding": "gzip" } });
  return (await body.bytes()).length;
}

export async function audit(rig: Rig) {
  for (const count of [1000, rig.scaled(1_000_000, 1000)]) {
    await using server = await rig.restante();
    await fillAudit(server.database, count);
    await server.database.settle();
    const views = [
      { name: "first page", path: "/audit/log", shows: `ticket ${count}` },
      { name: "page halfway down", path: `/audit/log?cursor=${count >> 1}`, shows: `ticket ${(count >> 1) - 10}` },
      { name: "by actor", path: "/audit/log?actor=person17", shows: "ticket " },
      { name: "by an old target", path: "/audit/log?target=export+7", shows: "ticket 28" },
      { name: "by a day with no records", path: "/audit/log?from=2001-01-01&to=2001-01-01", shows: "Audit" },
    ];
    for (const page of views) {
      rig.record(`audit log of ${number(count)}: ${page.name}`, "ms", await time(server.client, page), PROMPT);
    }
  }
  rig.notes.push(METHOD, "The records are written by SQL.");
}
