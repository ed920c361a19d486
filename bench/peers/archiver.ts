// A program that builds a package with archiver and @aws-sdk/lib-storage. It is a process of its own, so that its
// memory can be measured. Like Restante, it hashes each file and the whole ZIP, and writes BagIt manifests.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { pipeline, Readable, Transform } from "node:stream";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { ZipArchive } from "archiver";
import pg from "pg";
import { to as copyTo } from "pg-copy-streams";
import { memory } from "../services/processes.ts";
import { type Access, connectS3, FILES, PACKAGES } from "../services/s3.ts";

/** `ahead` is how many files are fetched ahead of the one being written. */
export type Order = { access: Access; url: string; kind: "rows" | "files"; query: string; ahead: number };
export type Built = { seconds: number; size: number; sha256: string; bytes: number; memory: number };

const MIB = 1 << 20;

// A run with no order only fills the compile cache, so that real ones spend no memory on stripping types.
if (!process.env.ORDER) process.exit();

const order: Order = JSON.parse(process.env.ORDER);
const s3 = connectS3(order.access);
const archive = new ZipArchive({ zlib: { level: 6 }, highWaterMark: MIB });
let bytes = 0;

function hashed(source: Readable) {
  const hash = createHash("sha256");
  const tally = { length: 0, sha256: () => hash.digest("hex") };
  const meter = new Transform({
    highWaterMark: MIB,
    transform(chunk: Buffer, _, done) {
      hash.update(chunk);
      tally.length += chunk.length;
      done(null, chunk);
    },
  });
  pipeline(source, meter, (error) => {
    if (error) throw error;
  });
  return { stream: meter, tally };
}

/** Returns the file's line in a manifest. */
async function append(name: string, source: Readable | Buffer): Promise<string> {
  const written = once(archive, "entry");
  // Restante does not deflate what is already compressed either.
  const entry = { name, store: /\.(jpg|mp4)$/.test(name) };
  if (source instanceof Readable) {
    const { stream, tally } = hashed(source);
    archive.append(stream, entry);
    await written;
    bytes += tally.length;
    return `${tally.sha256()}  ${name}\n`;
  }
  archive.append(source, entry);
  const sha256 = createHash("sha256").update(source).digest("hex");
  await written;
  if (name.startsWith("data/")) bytes += source.length;
  return `${sha256}  ${name}\n`;
}

function appendRows(client: pg.Client): Promise<string> {
  // CSV with a quote and a delimiter that JSON cannot hold passes each row on as it is, with no work for Node.
  const copy = `copy (select row_to_json(t) from (${order.query}) t) to stdout (format csv, quote e'\\x01', delimiter e'\\x02')`;
  return append("data/tables/rows.jsonl", client.query(copyTo(copy)));
}

async function fetchFile(Key: string): Promise<Readable | Buffer> {
  const { Body, ContentLength = 0 } = await s3.send(new GetObjectCommand({ Bucket: FILES, Key }));
  return ContentLength > MIB ? (Body as Readable) : Buffer.concat(await (Body as Readable).toArray());
}

async function appendFiles(client: pg.Client): Promise<string> {
  const { rows } = await client.query<{ key: string; name: string }>(order.query);
  const fetches = rows.slice(0, order.ahead).map(({ key }) => fetchFile(key));
  let manifest = "";
  for (const [n, { name }] of rows.entries()) {
    if (n + order.ahead < rows.length) fetches.push(fetchFile(rows[n + order.ahead].key));
    manifest += await append(`data/files/all/${name}`, (await fetches.shift()) as Readable | Buffer);
  }
  return manifest;
}

const started = performance.now();
const client = new pg.Client(order.url);
await client.connect();
const zip = hashed(archive);
const params = { Bucket: PACKAGES, Key: "archiver.zip", Body: zip.stream };
const uploaded = new Upload({ client: s3, params, partSize: 8 * MIB, queueSize: 4 }).done();
const manifest = await (order.kind === "rows" ? appendRows(client) : appendFiles(client));
const tags = [
  await append("manifest-sha256.txt", Buffer.from(manifest)),
  await append("bagit.txt", Buffer.from("BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")),
];
await append("tagmanifest-sha256.txt", Buffer.from(tags.join("")));
await Promise.all([archive.finalize(), uploaded, client.end()]);
const built: Built = {
  seconds: (performance.now() - started) / 1000,
  size: zip.tally.length,
  sha256: zip.tally.sha256(),
  bytes,
  memory: memory(process.pid, "VmHWM"),
};
console.log(JSON.stringify(built));
s3.destroy();
