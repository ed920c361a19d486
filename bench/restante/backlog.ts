// Servers with dead entries to look at, loaded once for all the works that use them.

import { batches } from "../data/events.ts";
import type { Rig } from "../rig.ts";
import { needDisk } from "../services/processes.ts";
import { seconds } from "../timing.ts";
import type { Restante } from "./server.ts";
import { expectEntries, untilIndexed } from "./tables.ts";

export type Backlog = { server: Restante; count: number };

/** Reports the events from `first` up to `count`, and returns the seconds that this and then the indexes took. */
export async function fill(rig: Rig, server: Restante, count: number, first = 0) {
  const events = batches(rig.options.shape, count - first, { first });
  const reporting = await seconds(() => server.client.reportAll(events));
  const indexing = await seconds(() => untilIndexed(server.database));
  await expectEntries(server.database, count);
  await server.database.settle();
  return { reporting, indexing };
}

export async function small(rig: Rig): Promise<Backlog> {
  const [server, count] = [await rig.restante(), 1000];
  await fill(rig, server, count);
  return { server, count };
}

export async function large(rig: Rig): Promise<Backlog> {
  needDisk(20 * rig.options.scale);
  const [server, count] = [await rig.restante(), Math.max(2000, rig.events(1_000_000))];
  const { reporting, indexing } = await fill(rig, server, count);
  const name = `loading ${count.toLocaleString("en")}`;
  rig.record(`${name}, generating the events meanwhile`, "/s", count / reporting);
  rig.record(`${name}: then until the payload indexes are built`, "s", indexing);
  rig.record(`${name}: disk per entry`, "bytes", (await server.database.size()) / count);
  return { server, count };
}

export async function bothSizes(rig: Rig): Promise<Backlog[]> {
  return [await rig.shared(small), await rig.shared(large)];
}
