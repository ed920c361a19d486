// Downloading a package by its link, against reading the same object from the store by a presigned URL.

import assert from "node:assert/strict";
import { createHash, type Hash } from "node:crypto";
import { request } from "undici";
import { Random } from "../data/random.ts";
import { loadLargeFiles } from "../data/shop.ts";
import { Contest } from "../figures/contest.ts";
import { number } from "../figures/table.ts";
import { exporting } from "../restante/config.ts";
import type { Rig } from "../rig.ts";
import { FILES, PACKAGES } from "../services/s3.ts";
import { seconds } from "../timing.ts";

type Part = { start?: number; length: number };

const RANGE = 4 << 20;

async function read(url: string, parts: Part[], hash?: Hash) {
  for (const { start, length } of parts) {
    const headers = start === undefined ? {} : { range: `bytes=${start}-${start + length - 1}` };
    const { statusCode, body } = await request(url, { headers });
    let received = 0;
    for await (const chunk of body) {
      received += chunk.length;
      hash?.update(chunk);
    }
    assert.deepEqual([statusCode, received], [start === undefined ? 200 : 206, length]);
  }
}

/** Hashing would hide the difference between the two, so it has a pass of its own, which also warms the caches. */
async function digest(url: string, parts: Part[]): Promise<string> {
  const hash = createHash("sha256");
  await read(url, parts, hash);
  return hash.digest("hex");
}

export async function download(rig: Rig) {
  const [minio, contents] = [await rig.minio(), await loadLargeFiles(rig, "downloaded_files", rig.scaled(1e9))];
  await using server = await rig.restante(exporting(minio.access, contents));
  const { id, size, sha256 } = await server.client.export();
  await minio.remove(FILES, contents.keys);
  const keys = await minio.packages();
  const direct = await minio.link(keys[0]);
  const { url } = await server.client.api<{ url: string }>(`/exports/${id}/links`, {});

  const random = new Random(0);
  const whole = [{ length: size }];
  const ranges = Array.from({ length: rig.scaled(100, 10) }, () => ({
    start: random.below(size - RANGE),
    length: RANGE,
  }));
  assert.equal(await digest(url, whole), sha256);
  assert.equal(await digest(url, ranges), await digest(direct, ranges));

  const ways = { [`${number(size / 1e6)} MB whole`]: whole, [`${ranges.length} ranges of 4 MiB`]: ranges };
  for (const [name, parts] of Object.entries(ways)) {
    const from = (source: string) => async () => ({ seconds: await seconds(() => read(source, parts)) });
    const contest = await Contest.run(rig, { restante: from(url) }, { "the store": from(direct) });
    const megabytes = (parts.length * parts[0].length) / 1e6;
    contest.record(`download ${name}`, "MB/s", (run) => megabytes / run.seconds, { times: 1 / 1.2 });
  }
  if (!rig.options.keep || rig.options.works.at(-1)?.run !== download) await minio.remove(PACKAGES, keys);
}
