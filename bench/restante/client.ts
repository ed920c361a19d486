// Restante's pages and API, as an ordinary Node client uses them.

import assert from "node:assert/strict";
import { Pool } from "undici";
import { type Event, ndjson } from "../data/events.ts";
import { share, until } from "../timing.ts";

export const USER = "bench";

export type Operation = { id: string; state: string; count: number; outcomes: { succeeded: number } };

export type Export = {
  id: string;
  state: string;
  size: number;
  sha256: string;
  contents: { items: { path: string; count: number; bytes: number }[] };
};

export class Client {
  readonly #pool: Pool;
  readonly #bearer: Record<string, string>;
  readonly #password: string;
  #cookie?: string;

  constructor(url: string, token: string, password: string) {
    this.#pool = new Pool(url);
    this.#bearer = { authorization: `Bearer ${token}` };
    this.#password = password;
  }

  async #send(path: string, headers: Record<string, string>, body?: string) {
    const response = await this.#pool.request({ path, headers, body, method: body === undefined ? "GET" : "POST" });
    const text = await response.body.text();
    if (response.statusCode >= 400) throw new Error(`${path} answered ${response.statusCode}: ${text.slice(0, 500)}`);
    return { status: response.statusCode, headers: response.headers, text };
  }

  /** A POST if there is a body. */
  async api<T>(path: string, body?: object | string): Promise<T> {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    return JSON.parse((await this.#send(`/api/v1${path}`, this.#bearer, text)).text);
  }

  async logIn() {
    const form = { "content-type": "application/x-www-form-urlencoded" };
    const { headers } = await this.#send("/actions/log_in", form, `name=${USER}&password=${this.#password}`);
    this.#cookie = /restante_session=[^;]+/.exec(String(headers["set-cookie"]))?.[0];
  }

  /** The text of a page, or of a route of the API. */
  async get(path: string): Promise<string> {
    const isApi = path.startsWith("/api/");
    if (!isApi && !this.#cookie) await this.logIn();
    const { status, text } = await this.#send(path, isApi ? this.#bearer : { cookie: `${this.#cookie}` });
    assert.equal(status, 200, `${path} answered ${status}`);
    return text;
  }

  async report(events: Event[]) {
    const { ids } = await this.api<{ ids: string[] }>("/entries", ndjson(events));
    assert.equal(ids.length, events.length);
  }

  reportAll(batches: Iterable<Event[]>) {
    return share(batches, 2, (batch) => this.report(batch));
  }

  preview(action: string, q: string): Promise<Operation> {
    return this.api("/operations", { action, q });
  }

  /** From preview to done. It must succeed on exactly `count` entries. */
  async operate(action: string, q: string, count: number) {
    const { id } = await this.preview(action, q);
    await this.api(`/operations/${id}/start`, {});
    const { outcomes } = await this.#reach<Operation>(`/operations/${id}`, "done", ["running"]);
    assert.equal(outcomes.succeeded, count, `${action} ${q} ended with ${JSON.stringify(outcomes)}, of ${count}`);
  }

  requestExport(formats = ["jsonl"]): Promise<Export> {
    return this.api("/exports", { recipe: "bench", reason: "a benchmark", formats });
  }

  /** From request to READY. */
  async export(formats?: string[]): Promise<Export> {
    return this.#reach(`/exports/${(await this.requestExport(formats)).id}`, "READY", ["PENDING", "RUNNING"]);
  }

  async #reach<T extends { state: string }>(path: string, goal: string, meanwhile: string[]): Promise<T> {
    let record: T | undefined;
    await until(`${path} to be ${goal}`, async () => {
      record = await this.api<T>(path);
      return !meanwhile.includes(record.state);
    });
    assert(record?.state === goal, `${path} is ${JSON.stringify(record)}`);
    return record;
  }
}
