// Pieces of restante.toml. Nothing is tuned but `concurrency`.

import type { Contents } from "../data/shop.ts";
import type { Nginx } from "../services/nginx.ts";
import { type Access, FILES, PACKAGES, REGION } from "../services/s3.ts";

/** How many POSTs any contestant has under way. */
export const CONCURRENCY = 64;

/** Sources whose entries arrive `dead`, and go to nginx when someone retries them. */
export function retriedByHand(nginx: Nginx, sources: string[]): string {
  const source = (name: string) => `
    [sources.${name}]
    destination = { kind = "http", url = "${nginx.url}/", secret = "whsec_${nginx.key.toString("base64")}" }
    retry = { max_attempts = 0 }
    concurrency = ${CONCURRENCY / sources.length}`;
  return sources.map(source).join("");
}

/** The recipe `bench`, and its stores. */
export function exporting({ endpoint, key, secret }: Access, { kind, database, query }: Contents): string {
  const store = (bucket: string) => `
    [stores.${bucket}]
    kind = "s3"
    bucket = "${bucket}"
    region = "${REGION}"
    endpoint = "${endpoint}"
    access_key_id = "${key}"
    secret_access_key = "${secret}"`;
  return `${store(FILES)}${store(PACKAGES)}
    [exports]
    store = "${PACKAGES}"
    [databases.shop]
    url = "${database.url}"
    [recipes.bench]
    title = "A benchmark"
    database = "shop"
    ${kind === "rows" ? `tables.rows = "${query}"` : `files.all = { store = "${FILES}", query = "${query}" }`}`;
}
