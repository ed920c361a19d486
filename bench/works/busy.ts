// Pages while a flood of reports, a bulk retry and exports all run.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { batches, ndjson, SOURCES } from "../data/events.ts";
import { manyRows } from "../data/shop.ts";
import { number } from "../figures/table.ts";
import { large } from "../restante/backlog.ts";
import type { Client, Export, Operation } from "../restante/client.ts";
import { exporting, retriedByHand } from "../restante/config.ts";
import { check, indexed, lists, type Page } from "../restante/pages.ts";
import { countEntries, expectAttempts, expectEntries } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { PACKAGES } from "../services/s3.ts";
import { median, millis, percentile, share, until } from "../timing.ts";

type IsOver = () => boolean;

/** Returns how many were finished. */
async function keepExporting(client: Client, isOver: IsOver): Promise<number> {
  for (let finished = 0; ; finished++) {
    const path = `/exports/${(await client.requestExport()).id}`;
    let state = "";
    await until("an export", async () => {
      ({ state } = await client.api<Export>(path));
      assert.notEqual(state, "FAILED", `${path} failed`);
      return state === "READY" || isOver();
    });
    if (state === "READY") continue;
    // It is refused if the export has just become READY.
    await client
      .api(`${path}/cancel`, {})
      .catch(async () => assert.equal((await client.api<Export>(path)).state, "READY"));
    return finished;
  }
}

async function keepRetrying(client: Client, isOver: IsOver) {
  while (!isOver()) {
    const path = `/operations/${(await client.preview("retry", "status:dead")).id}`;
    await client.api(`${path}/start`, {});
    const isDone = async () => (await client.api<Operation>(path)).state === "done";
    await until("a retry", async () => isOver() || (await isDone()));
    if (!(await isDone())) await client.api(`${path}/cancel`, {}).catch(async () => assert(await isDone()));
  }
}

/** One person, who opens the next page 20 ms after the last has arrived. */
async function keepBrowsing(client: Client, pages: Page[], isOver: IsOver): Promise<number[][]> {
  const times = pages.map((): number[] => []);
  while (!isOver()) {
    for (const [n, { path }] of pages.entries()) {
      times[n].push(await millis(() => client.get(path)));
      await sleep(20);
    }
  }
  return times;
}

export async function busy(rig: Rig) {
  const { shape } = rig.options;
  const [{ server, count }, minio, nginx] = [await rig.shared(large), await rig.minio(), await rig.nginx()];
  await server.serve(retriedByHand(nginx, SOURCES) + exporting(minio.access, await rig.shared(manyRows)));
  const { client, database } = server;
  const pages = [...Object.values(lists(shape, count)), ...indexed(shape, count)];
  for (const page of pages) await check(client, page);
  // Made beforehand, since making them would hold up the clock that times the pages.
  const requests = [...batches(shape, 1000 * SOURCES.length, { first: count }).map(ndjson)];
  await database.checkpoint();

  const duration = rig.scaled(30, 5);
  const deadline = performance.now() + 1000 * duration;
  const isOver = () => performance.now() > deadline;
  let reported = 0;
  function* flood() {
    // A body that is repeated during its own retry would count as failing again, so each request has its number.
    for (let n = 0; !isOver(); n++) {
      yield requests[n % requests.length].replaceAll(`{"${shape.unique}":`, `{"request":${n},"${shape.unique}":`);
    }
  }
  const report = async (request: string) => {
    await client.api("/entries", request);
    reported += 1000;
  };
  const [times, exported] = await Promise.all([
    keepBrowsing(client, pages, isOver),
    keepExporting(client, isOver),
    keepRetrying(client, isOver),
    share(flood(), 2, report),
  ]);

  const underWay = () => countEntries(database, "status in ('waiting', 'retrying')");
  await until("the retry to stop", async () => (await underWay()) === 0);
  const { posts } = await nginx.take();
  assert(posts > 0, "the retry sent nothing");
  await expectAttempts(database, posts, "delivered");
  await expectEntries(database, count + reported);
  await minio.remove(PACKAGES, await minio.packages());

  const all = times.flat();
  rig.record(`while busy: 95th percentile of ${all.length} pages`, "ms", percentile(all, 0.95), { atMost: 250 });
  rig.record("while busy: median page", "ms", median(all));
  for (const [n, { name }] of pages.entries()) rig.record(`95th percentile: ${name}`, "ms", percentile(times[n], 0.95));
  rig.notes.push(
    `In ${duration} s: ${number(reported)} reports, ${number(posts)} retries and ${exported} finished exports.`,
  );
}
