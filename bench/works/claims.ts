// Whether claiming slows down as attempts pile up, seen through a `pull` destination.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { batches, SOURCES } from "../data/events.ts";
import { number } from "../figures/table.ts";
import type { Client } from "../restante/client.ts";
import { expectAttempts, expectEntries, untilIndexed } from "../restante/tables.ts";
import type { Rig } from "../rig.ts";
import { needDisk } from "../services/processes.ts";
import { median, seconds } from "../timing.ts";

type Claim = { lease: string; items: { id: string }[] };

const [SOURCE] = SOURCES;
const ATTEMPTS = 5;

/** "As fast", give or take the noise of measuring. */
const AS_FAST = { times: 0.9 };

const CONFIG = `[sources.${SOURCE}]
  destination = { kind = "pull" }
  retry = { max_attempts = ${ATTEMPTS}, base = "1s", cap = "1s" }`;

/** Claims and settles `count` attempts, and returns the milliseconds of each full claim. */
async function pull(client: Client, count: number, limit: number, result: string): Promise<number[]> {
  const times = [];
  for (let [done, progressed] = [0, performance.now()]; done < count; ) {
    const started = performance.now();
    const { lease, items } = await client.api<Claim>(`/sources/${SOURCE}/claims`, { limit });
    if (items.length === limit) times.push(performance.now() - started);
    if (items.length === 0) {
      assert(started - progressed < 60_000, `nothing has come due for a minute, after ${done} of ${count} attempts`);
      await sleep(50);
      continue;
    }
    await client.api(`/sources/${SOURCE}/settlements`, { lease, results: items.map(({ id }) => ({ id, result })) });
    [done, progressed] = [done + items.length, performance.now()];
  }
  return times;
}

export async function claims(rig: Rig) {
  needDisk(15 * rig.options.scale);
  const [count, sample] = [Math.max(2000, rig.events(1_000_000)), 4000];
  await using server = await rig.restante(CONFIG);
  const { client, database } = server;
  const report = async (count: number, first: number) => {
    await client.reportAll(batches(rig.options.shape, count, { first, sources: [SOURCE] }));
    await untilIndexed(database);
    await database.checkpoint();
    await sleep(1000);
  };
  const probe = async (first: number) => {
    await report(sample, first);
    return median(await pull(client, sample, 20, "delivered"));
  };

  const before = await probe(0);
  await report(count, sample);
  let times: number[] = [];
  const taken = await seconds(async () => {
    times = await pull(client, ATTEMPTS * count, 1000, "failed");
  });
  const after = await probe(sample + count);
  await expectEntries(database, count, `status = 'dead' and attempts = ${ATTEMPTS}`);
  await expectAttempts(database, ATTEMPTS * count, "failed");
  await expectAttempts(database, 2 * sample, "delivered");

  const tenth = Math.ceil(times.length / 10);
  const [first, last] = [median(times.slice(0, tenth)), median(times.slice(-tenth))];
  rig.record(`${number(ATTEMPTS * count)} failed attempts, by one worker`, "/s", (ATTEMPTS * count) / taken);
  rig.record("a claim of 1,000, in the last tenth of them", "ms", last, AS_FAST, { "in the first": [first] });
  rig.record("a claim of 20 new entries, afterwards", "ms", after, AS_FAST, { before: [before] });
  rig.notes.push("Nothing is vacuumed but by autovacuum.");
}
