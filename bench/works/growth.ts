// The indexed pages and the server's memory, at a million entries and then at ten million.

import { number } from "../figures/table.ts";
import { fill } from "../restante/backlog.ts";
import { indexed, lists, time } from "../restante/pages.ts";
import type { Restante } from "../restante/server.ts";
import type { Rig } from "../rig.ts";
import { memory, needDisk } from "../services/processes.ts";
import { range } from "../timing.ts";

async function measure(rig: Rig, server: Restante, count: number, first: number) {
  const { shape, runs } = rig.options;
  const loading = await fill(rig, server, count, first);
  const loadingMemory = memory(server.pid, "VmHWM");
  await server.serve();
  const pages = [];
  for (const page of [...Object.values(lists(shape, count)), ...indexed(shape, count)]) {
    pages.push({ name: page.name, times: await Array.fromAsync(range(runs), () => time(server.client, page)) });
  }
  return { ...loading, loadingMemory, pages, servingMemory: memory(server.pid, "VmHWM") };
}

export async function growth(rig: Rig) {
  needDisk(45 * rig.options.scale);
  const few = Math.max(2000, rig.events(1_000_000));
  const many = 10 * few;
  await using server = await rig.restante();
  const before = await measure(rig, server, few, 0);
  const after = await measure(rig, server, many, few);

  const at = `at ${number(many)}`;
  const then = (values: number[]) => ({ [`at ${number(few)}`]: values });
  const same = { times: 0.9 };
  for (const [n, { name, times }] of after.pages.entries()) {
    rig.record(`${at}: ${name}`, "ms", times, { times: 0.5 }, then(before.pages[n].times));
  }
  rig.record(`${at}: peak memory, serving them`, "MB", after.servingMemory, same, then([before.servingMemory]));
  rig.record(`${at}: peak memory, loading`, "MB", after.loadingMemory, undefined, then([before.loadingMemory]));
  rig.record(`${at}: loading`, "/s", (many - few) / after.reporting, undefined, then([few / before.reporting]));
  rig.record(
    `${at}: then until the payload indexes are built`,
    "s",
    after.indexing,
    undefined,
    then([before.indexing]),
  );
  rig.record(`${at}: disk per entry`, "bytes", (await server.database.size()) / many);
}
