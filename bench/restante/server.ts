// The binary under test: a server with an admin's token and login, and its other commands.

import { randomBytes } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Database } from "../services/postgres.ts";
import { Child, freePort, output, scratch } from "../services/processes.ts";
import { millis } from "../timing.ts";
import { Client, USER } from "./client.ts";

export class Restante {
  readonly database: Database;
  readonly directory = scratch("restante");
  client!: Client;
  readonly #binary: string;
  readonly #port: number;
  readonly #password = randomBytes(12).toString("hex");
  readonly #release: () => Promise<void>;
  #token = "";
  #child!: Child;

  private constructor(binary: string, database: Database, port: number, release: () => Promise<void>) {
    this.#binary = binary;
    this.database = database;
    this.#port = port;
    this.#release = release;
  }

  static async start(binary: string, database: Database, config: string, release: () => Promise<void>) {
    const server = new Restante(binary, database, await freePort(), release);
    // Named for the database, since a copy of another has that one's accounts too.
    const made = await server.command(["token", "create", database.name, "--role", "admin"]);
    server.#token = made.split("\n").find((line) => /^\S+$/.test(line)) ?? made;
    const isNew = !(await server.command(["user", "list"])).includes(`${USER} `);
    const user = isNew ? ["add", USER, "--role", "admin"] : ["passwd", USER];
    await server.command(["user", ...user, "--password-stdin"], server.#password);
    await server.serve(config);
    return server;
  }

  get url(): string {
    return `http://127.0.0.1:${this.#port}`;
  }

  get pid(): number {
    return this.#child.pid;
  }

  get isRunning(): boolean {
    return this.#child?.isRunning;
  }

  get #options() {
    return { cwd: this.directory, env: { DATABASE_URL: this.database.url } };
  }

  command(args: string[], input = ""): Promise<string> {
    return output(this.#binary, ["--data-dir", this.directory, ...args], this.#options, input);
  }

  /** Starts a new process in place of any other, and returns the milliseconds until it was ready. */
  async serve(config = ""): Promise<number> {
    await this.stop();
    await writeFile(join(this.directory, "restante.toml"), config);
    this.client = new Client(this.url, this.#token, this.#password);
    const args = ["--data-dir", this.directory, "serve", "--listen", `127.0.0.1:${this.#port}`];
    return millis(async () => {
      this.#child = new Child(this.#binary, args, this.#options);
      this.#child.process.stderr?.on("data", (text) => /WARN|ERROR|panicked/.test(text) && process.stderr.write(text));
      await this.#child.ready(async () => (await fetch(`${this.url}/readyz`)).ok);
    });
  }

  async stop() {
    await this.#child?.stop("SIGTERM");
  }

  [Symbol.asyncDispose]() {
    return this.#release();
  }

  async remove() {
    await this.stop();
    await this.database[Symbol.asyncDispose]();
    await rm(this.directory, { recursive: true });
  }

  directions(): string {
    return [
      `Restante is process ${this.pid}, at ${this.url}. Log in as ${USER} with ${this.#password}`,
      `  cd ${this.directory}`,
      `  export RESTANTE_URL=${this.url} RESTANTE_TOKEN=${this.#token}`,
      `  export DATABASE_URL=${this.database.url}`,
    ].join("\n");
  }
}
