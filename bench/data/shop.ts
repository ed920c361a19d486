// What is exported: tables in a database of the application's, and files in a bucket.

import { Readable } from "node:stream";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import type { Rig } from "../rig.ts";
import type { Database } from "../services/postgres.ts";
import { FILES } from "../services/s3.ts";
import { range, share } from "../timing.ts";
import { noise, Random } from "./random.ts";

/** A query for rows, or for the `key` and `name` of files, with how many it gives and their bytes. */
export type Contents = { kind: "rows" | "files"; database: Database; query: string; count: number; bytes: number };

const MIB = 1 << 20;

const createShop = (rig: Rig) => rig.postgres.create();

/** A table of about `wanted` bytes as JSONL. */
export async function loadRows(rig: Rig, table: string, wanted: number): Promise<Contents> {
  const [database, { shape }] = [await rig.shared(createShop), rig.options];
  await database.query(`create table ${table} (${shape.columns})`);
  const insert = `with added as (insert into ${table} select * from json_populate_recordset(null::${table}, $1) returning *)
    select sum(octet_length(row_to_json(added)::text) + 1) from added`;
  const size = 500 / shape.weight;
  let [count, bytes] = [0, 0];
  const starts = range(Number.POSITIVE_INFINITY);
  await share(starts, 2, async (batch) => {
    const rows = Array.from({ length: size }, (_, n) => shape.row(batch * size + n));
    const added = await database.number(insert, [JSON.stringify(rows)]);
    [count, bytes] = [count + size, bytes + added];
    if (bytes >= wanted) starts.return(undefined);
  });
  await database.settle();
  return { kind: "rows", database, query: `select * from ${table}`, count, bytes };
}

export const manyRows = (rig: Rig) => loadRows(rig, "many_rows", rig.scaled(750e6));

type File = { name: string; length: number; body: Buffer | Readable };

async function loadFiles(rig: Rig, table: string, count: number, callers: number, file: (n: number) => File) {
  const [database, minio] = [await rig.shared(createShop), await rig.minio()];
  const keys: string[] = [];
  let bytes = 0;
  await share(range(count), callers, async (n) => {
    const { name, length, body } = file(n);
    keys[n] = `${table}/${name}`;
    bytes += length;
    await minio.client.send(new PutObjectCommand({ Bucket: FILES, Key: keys[n], Body: body, ContentLength: length }));
  });
  await database.query(`create table ${table} (key text, name text)`);
  await database.query(`insert into ${table} select key, split_part(key, '/', 2) from unnest($1::text[]) key`, [keys]);
  return { kind: "files", database, query: `select key, name from ${table}`, count, bytes, keys } as const;
}

/** Files of 2 to 40 KB. Half are text, and half do not compress. */
export function loadSmallFiles(rig: Rig, count: number) {
  const { shape } = rig.options;
  return loadFiles(rig, "small_files", count, 16, (n) => {
    const length = 2000 + new Random(n).below(38_000);
    if (n % 2 === 0) return { name: `${n}.jpg`, length, body: noise(n, length) };
    let text = "";
    for (let line = 0; text.length < length; line++) text += `${JSON.stringify(shape.row(50 * n + line))}\n`;
    return { name: `${n}.txt`, length, body: Buffer.from(text).subarray(0, length) };
  });
}

/** Twenty files that do not compress, of about `bytes` in all. */
export function loadLargeFiles(rig: Rig, table: string, bytes: number) {
  const mebibytes = Math.ceil(bytes / 20 / MIB);
  return loadFiles(rig, table, 20, 2, (n) => ({
    name: `${n}.mp4`,
    length: mebibytes * MIB,
    body: Readable.from(range(mebibytes).map((part) => noise(n * mebibytes + part, MIB))),
  }));
}
