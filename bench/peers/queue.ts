// What the benchmark asks of a job queue.

import { createHmac } from "node:crypto";
import { Pool } from "undici";
import type { Event } from "../data/events.ts";
import { CONCURRENCY } from "../restante/config.ts";
import type { Nginx } from "../services/nginx.ts";

export interface Queue extends AsyncDisposable {
  add(event: Event): Promise<unknown>;
  addBatch(events: Event[]): Promise<unknown>;
  stored(): Promise<number>;
  /** Delivers the jobs of one source, and returns once all `count` are settled in the database. */
  work(source: string, count: number, deliver: Deliver): Promise<void>;
  /** How many successful attempts the database has on record. */
  recorded(): Promise<number>;
}

/** Returns the status of the answer. */
export type Deliver = (id: string, event: Event) => Promise<number>;

export const CALLERS = 16;

/** POSTs a payload, signed as Standard Webhooks specifies. */
export function signedPosts({ url, key }: Nginx): Deliver {
  const pool = new Pool(url, { connections: CONCURRENCY });
  return async (id, event) => {
    const [body, timestamp] = [JSON.stringify(event.payload), `${Math.floor(Date.now() / 1000)}`];
    const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
    const headers = {
      "content-type": "application/json",
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      "webhook-signature": `v1,${signature}`,
    };
    const response = await pool.request({ method: "POST", path: "/", headers, body });
    await response.body.dump();
    if (response.statusCode !== 200) throw new Error(`the receiver answered ${response.statusCode}`);
    return response.statusCode;
  };
}
