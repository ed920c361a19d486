// What the benchmark needs of a broker: a place for dead letters, and the one that they came from.

import type { Event } from "../data/events.ts";

export const DEAD = "orders.dlq";
export const ORIGIN = "orders";

export interface Broker extends AsyncDisposable {
  /** The keys of a bridge that drains it, but for `source`. */
  readonly bridge: string;
  /** Puts events in `DEAD`, with headers that give their error and name `ORIGIN`. */
  deadLetter(events: Event[]): Promise<void>;
  /** How many messages a queue or topic holds. */
  count(name: string): Promise<number>;
}
