// One PostgreSQL with durable commits for every contestant, and a fresh database for each run.

import { randomBytes } from "node:crypto";
import { chown, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";
import { Child, freePort, output, scratch } from "./processes.ts";

export const SETTINGS = ["fsync=on", "synchronous_commit=on", "shared_buffers=2GB", "max_wal_size=8GB"];

const NOBODY = 65534;

/** One statement on a connection of its own, so that none is left open on a database that is to be copied. */
async function query(url: string, sql: string) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query(sql).finally(() => client.end());
}

export class Postgres {
  readonly #url: string;
  #databases = 0;

  private constructor(url: string) {
    this.#url = url;
  }

  static async start(): Promise<Postgres> {
    const [cwd, port, password] = [scratch("postgres"), await freePort(), randomBytes(16).toString("hex")];
    await writeFile(join(cwd, "password"), password);
    // PostgreSQL refuses to run as root.
    const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
    if (user) for (const path of [cwd, join(cwd, "password")]) await chown(path, user.uid, user.gid);
    const options = { cwd, env: { LC_ALL: "C" }, ...user };
    const init =
      "--username bench --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C.UTF-8 --no-sync data";
    await output("initdb", init.split(" "), options);
    const settings = [...SETTINGS, "max_connections=200", "timezone=UTC"].flatMap((setting) => ["-c", setting]);
    const args = ["-D", "data", "-h", "127.0.0.1", "-p", `${port}`, "-k", "", ...settings];
    const child = new Child("postgres", args, { ...options, abort: "SIGQUIT" });
    const url = `postgres://bench:${password}@127.0.0.1:${port}`;
    await child.ready(() => query(`${url}/postgres`, "select").then(() => true));
    return new Postgres(url);
  }

  async create(template?: Database): Promise<Database> {
    const [name, admin] = [`bench_${++this.#databases}`, `${this.#url}/postgres`];
    await template?.disconnect();
    await query(admin, `create database ${name} ${template ? `template ${template.name} strategy file_copy` : ""}`);
    return new Database(name, `${this.#url}/${name}`, admin);
  }
}

export class Database {
  readonly name: string;
  readonly url: string;
  readonly #admin: string;
  #pool?: pg.Pool;

  constructor(name: string, url: string, admin: string) {
    this.name = name;
    this.url = url;
    this.#admin = admin;
  }

  query(sql: string, values: unknown[] = []) {
    this.#pool ??= openPool(this.url, 2);
    return this.#pool.query(sql, values);
  }

  async number(sql: string, values: unknown[] = []): Promise<number> {
    return Number(Object.values((await this.query(sql, values)).rows[0])[0]);
  }

  size(): Promise<number> {
    return this.number("select pg_database_size(current_database())");
  }

  /** Before each timed run, so that it does not pay for earlier writes. */
  async checkpoint() {
    await this.query("checkpoint");
  }

  /** After loading: does at once what autovacuum would otherwise do in the middle of a timed run. */
  async settle() {
    await this.query("vacuum analyze");
    await this.checkpoint();
  }

  async disconnect() {
    await this.#pool?.end();
    this.#pool = undefined;
  }

  async [Symbol.asyncDispose]() {
    await this.disconnect();
    await query(this.#admin, `drop database ${this.name} with (force)`);
  }
}

export function openPool(url: string, max: number): pg.Pool {
  // An idle connection that is still closing when its database is dropped reports an error. Queries report their own.
  return new pg.Pool({ connectionString: url, max }).on("error", () => {});
}
