// The pages that are timed, each with a check that it shows what was asked for.

import assert from "node:assert/strict";
import type { Shape } from "../data/events.ts";
import { latency } from "../timing.ts";
import type { Client } from "./client.ts";

/** `shows` is how many entries it lists, or some text on it. */
export type Page = { name: string; path: string; shows: number | string };

const FULL = 50;

export function search(name: string, q: string, shows: number, more = ""): Page {
  return { name, path: `/entries?q=${encodeURIComponent(q)}${more}`, shows };
}

export function asJson(page: Page): Page {
  return { ...page, path: `/api/v1${page.path}` };
}

/** The lists that the peer's dashboard has too. */
export function lists({ unique, common }: Shape, count: number) {
  const middle = Math.floor(count / 2);
  return {
    first: search("list", "status:dead", FULL),
    deep: search("page halfway down", "status:dead", FULL, `&cursor=${middle}`),
    rare: search("payload value of one", `payload.${unique}:${middle}`, 1),
    common: search("payload value of many", `payload.${common.join(":")}`, FULL),
  };
}

/** The other pages that an index or a rollup serves. */
export function indexed({ unique }: Shape, count: number): Page[] {
  return [
    { name: "overview", path: "/", shows: "orders" },
    { name: "sources", path: "/sources", shows: "orders" },
    { name: "one entry", path: `/entries/${Math.floor(count / 2)}`, shows: unique },
    { name: "cause", path: "/causes/1", shows: "Error" },
    { name: "completion of a payload path", path: "/entries/completions?q=payload.", shows: "payload." },
    { name: "facets of a source", path: "/api/v1/survey?q=source:orders", shows: "orders" },
    search("list of a source", "source:orders status:dead", FULL),
    search("list of a status that none has", "status:waiting", 0),
  ];
}

/** The pages that may have to read every entry. */
export function scanning({ common, numeric }: Shape): Page[] {
  return [
    { name: "facets of a payload value", path: `/api/v1/survey?q=payload.${common.join(":")}`, shows: "orders" },
    search("free text, many matches", "pricing", FULL),
    search("free text, no match", "zqxjnowhere", 0),
    search("range, many matches", `payload.${numeric}>100`, FULL),
    search("range, no match", `payload.${numeric}>1000000000`, 0),
  ];
}

/** Fetches a page and, as the browser does if a search is unfinished at first, the rest of it. */
export async function finished(client: Client, path: string): Promise<string> {
  const text = await client.get(path);
  return text.includes("There may be more") ? client.get(`${path}&count=all`) : text;
}

/** Fetches the page once, which also warms the caches. */
export async function check(client: Client, { path, shows }: Page) {
  const text = await finished(client, path);
  if (typeof shows === "string") return assert(text.includes(shows), `${path} does not show ${shows}`);
  const listed = path.startsWith("/api/") ? JSON.parse(text).items.length : new Set(text.match(/\/entries\/\d+/g)).size;
  assert.equal(listed, shows, `${path} lists ${listed} entries, not ${shows}`);
}

/** Until the page first shows. */
export async function time(client: Client, page: Page): Promise<number> {
  await check(client, page);
  return latency(() => client.get(page.path));
}
