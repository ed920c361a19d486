// Building packages. Each is then read back from the store, verified, and removed.

import assert from "node:assert/strict";
import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { request } from "undici";
import { type Contents, loadLargeFiles, loadRows, loadSmallFiles, manyRows } from "../data/shop.ts";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import type { Built, Order } from "../peers/archiver.ts";
import { exporting } from "../restante/config.ts";
import type { Rig } from "../rig.ts";
import { memory, needDisk, output, scratch } from "../services/processes.ts";
import { FILES, PACKAGES } from "../services/s3.ts";

const megabytes = (bytes: number) => `${number(bytes / 1e6)} MB`;

async function verifyAndRemove(rig: Rig, sha256: string) {
  const minio = await rig.minio();
  const keys = await minio.packages();
  assert.equal(keys.length, 1, `the bucket holds ${keys}`);
  const file = join(scratch("package"), "package.zip");
  await pipeline((await request(await minio.link(keys[0]))).body, createWriteStream(file));
  const verdict = await output(rig.options.binary, ["verify", file]);
  assert(verdict.includes(`SHA-256 ${sha256}`), `the record says ${sha256}, but: ${verdict}`);
  await rm(file);
  await minio.remove(PACKAGES, keys);
}

/** Writes back what earlier runs left in the page cache, as a checkpoint does for PostgreSQL. */
async function quiet({ database }: Contents) {
  await database.checkpoint();
  await output("sync", ["--file-system", scratch("sync")]);
}

async function withRestante(rig: Rig, contents: Contents, formats = ["jsonl"]): Promise<Built> {
  await using server = await rig.restante(exporting((await rig.minio()).access, contents));
  await quiet(contents);
  const started = performance.now();
  const { size, sha256, contents: packed } = await server.client.export(formats);
  const seconds = (performance.now() - started) / 1000;
  for (const { path, count, bytes } of packed.items) {
    assert.equal(count, contents.count);
    if (!path.endsWith(".csv")) assert.equal(bytes, contents.bytes);
  }
  assert.equal(packed.items.length, formats.length);
  await verifyAndRemove(rig, sha256);
  return { seconds, size, sha256, bytes: contents.bytes, memory: memory(server.pid, "VmHWM") };
}

async function compileArchiver() {
  const program = join(import.meta.dirname, "../peers/archiver.ts");
  const NODE_COMPILE_CACHE = scratch("compiled");
  const run = (ORDER: string) =>
    output(process.execPath, ["--no-warnings", program], { env: { NODE_COMPILE_CACHE, ORDER } });
  await run("");
  return run;
}

async function withArchiver(rig: Rig, contents: Contents): Promise<Built> {
  const { database, kind, query } = contents;
  // A large file that was asked for long before it is read would only hold a stalled connection.
  const ahead = contents.bytes / contents.count > 1e6 ? 3 : 16;
  const order: Order = { access: (await rig.minio()).access, url: database.url, kind, query, ahead };
  const run = await rig.shared(compileArchiver);
  await quiet(contents);
  const built: Built = JSON.parse(await run(JSON.stringify(order)));
  assert.equal(built.bytes, contents.bytes);
  await verifyAndRemove(rig, built.sha256);
  return built;
}

async function race(rig: Rig, name: string, contents: Contents, times: number, runs?: number) {
  const own = { restante: () => withRestante(rig, contents) };
  const contest = await Contest.run(rig, own, { archiver: () => withArchiver(rig, contents) }, runs);
  const isRows = contents.kind === "rows";
  contest.record(name, "s", (run) => run.seconds, { times });
  contest.record(`${name}: package`, "MB", (run) => run.size / 1e6, isRows ? { times: 1 / 1.1 } : undefined);
  contest.record(`${name}: peak memory`, "MB", (run) => run.memory, isRows ? { atMost: 128 } : undefined);
}

export async function rows(rig: Rig) {
  const contents = await rig.shared(manyRows);
  await race(rig, `${megabytes(contents.bytes)} of rows`, contents, 2.5);
}

export async function csv(rig: Rig) {
  for (const contents of [await loadRows(rig, "few_rows", 1e6), await rig.shared(manyRows)]) {
    for (const formats of [["csv"], ["jsonl", "csv"]]) {
      const built = await withRestante(rig, contents, formats);
      const name = `${megabytes(contents.bytes)} of rows as ${formats.join(" and ")}`;
      rig.record(name, "s", built.seconds);
      rig.record(`${name}: peak memory`, "MB", built.memory, { atMost: 128 });
    }
  }
}

export async function smallFiles(rig: Rig) {
  const contents = await loadSmallFiles(rig, rig.scaled(20_000, 20));
  await race(rig, `${number(contents.count)} files, ${megabytes(contents.bytes)}`, contents, 2);
}

export async function largeFiles(rig: Rig) {
  needDisk(22 * rig.options.scale);
  const contents = await loadLargeFiles(rig, "large_files", rig.scaled(5e9));
  // With verifying, a round takes minutes. Asked for alone, it gets all its runs.
  const runs = rig.options.works.length > 1 ? 1 : rig.options.runs;
  if (runs < rig.options.runs) rig.notes.push("Each ran once, to save time. Name this work alone for more runs.");
  await race(rig, `${contents.count} files, ${megabytes(contents.bytes)}`, contents, 2, runs);
  await (await rig.minio()).remove(FILES, contents.keys);
}
