// Clocks, waiting, and callers that work side by side.

import { setTimeout as sleep } from "node:timers/promises";

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

export async function millis(work: () => Promise<unknown>): Promise<number> {
  return 1000 * (await seconds(work));
}

/** The median milliseconds of eleven calls, or of as many as start within a second. */
export async function latency(call: () => Promise<unknown>): Promise<number> {
  const deadline = performance.now() + 1000;
  const times = [];
  do times.push(await millis(call));
  while (times.length < 11 && performance.now() < deadline);
  return median(times);
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Asks less often as time passes, so that asking takes little of the processor and adds about 1% to a long wait. */
export async function until(what: string, isDone: () => Promise<boolean> | boolean, patience = 1800): Promise<void> {
  const started = performance.now();
  while (!(await isDone())) {
    const waited = performance.now() - started;
    if (waited > 1000 * patience) throw new Error(`gave up after ${patience} s of waiting for ${what}`);
    await sleep(Math.min(250, Math.max(10, waited / 50)));
  }
}

/** Does `work` on every item, with `callers` under way at a time. */
export async function share<T>(items: Iterable<T>, callers: number, work: (item: T) => Promise<unknown>) {
  const queue = Iterator.from(items);
  const caller = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: callers }, caller));
}

export function* range(count: number): Generator<number> {
  for (let n = 0; n < count; n++) yield n;
}
