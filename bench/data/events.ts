// Failed events: a payload of some shape, with its source and error.

import { Random } from "./random.ts";

export type Shape = {
  name: string;
  /** How many orders one event stands for, so that both shapes come to about the same bytes. */
  weight: number;
  event(n: number): { type: string; payload: object };
  /** A key at the top of the payload, whose value is `n`. */
  unique: string;
  /** A key at the top of the payload, and a value that many have. */
  common: [string, string];
  /** A path to a number that is always below a billion. */
  numeric: string;
  /** The columns of a table of such events, and one row of it. */
  columns: string;
  row(n: number): object;
};

export type Event = {
  source: string;
  event_type: string;
  key?: string;
  payload: object;
  error: { type: string; message: string };
};

export const SOURCES = ["orders", "payments", "shipping", "emails"];

const BATCH = 1000;

const ERRORS: [string, (n: number) => string][] = [
  ["TimeoutError", (n) => `pricing did not answer for order ${n} within 3000 ms`],
  ["ConnectionError", (n) => `connect ECONNREFUSED 10.0.${n % 200}.${n % 251}:5432`],
  ["ValidationError", (n) => `the address of customer ${n % 99_991} has no postal code`],
  ["HttpError", (n) => `POST /v2/charges/${n} answered 502 Bad Gateway`],
  ["DeadlockError", (n) => `deadlock detected while updating stock in process ${n % 32_749}`],
];

export function event(shape: Shape, n: number, source: string): Event {
  const { type, payload } = shape.event(n);
  // The lesser of two draws, so that some causes are much larger than others.
  const random = new Random(-n);
  const [errorType, message] = ERRORS[Math.min(random.below(ERRORS.length), random.below(ERRORS.length))];
  return { source, event_type: type, payload, error: { type: errorType, message: message(n) } };
}

/** Batches of a thousand. Each is from one source, as a consumer's would be. */
export function* batches(shape: Shape, count: number, { first = 0, sources = SOURCES } = {}): Generator<Event[]> {
  for (let done = 0; done < count; done += BATCH) {
    const source = sources[(done / BATCH) % sources.length];
    yield Array.from({ length: Math.min(BATCH, count - done) }, (_, n) => event(shape, first + done + n, source));
  }
}

export function ndjson(events: Event[]): string {
  return events.map((event) => JSON.stringify(event)).join("\n");
}
