// Child processes and the scratch directory, none of which outlive the benchmark.

import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readFileSync, statfsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../timing.ts";

const TMPFS = 0x01021994;
const TICKS_PER_SECOND = 100;

const running = new Set<Child>();
let root: string | undefined;

export function scratch(name: string): string {
  if (!root) {
    if (statfsSync(tmpdir()).type === TMPFS) {
      throw new Error(`${tmpdir()} is in memory, where no commit is durable. Set TMPDIR to a directory on a disk.`);
    }
    root = mkdtempSync(join(tmpdir(), "restante-bench."));
    chmodSync(root, 0o711);
  }
  return mkdtempSync(join(root, `${name}.`));
}

export function needDisk(gigabytes: number) {
  const { bavail, bsize } = statfsSync(tmpdir());
  const free = (bavail * bsize) / 1e9;
  if (free < gigabytes) {
    throw new Error(`This needs ${gigabytes.toFixed(0)} GB, and ${tmpdir()} has ${free.toFixed(0)}. Set TMPDIR.`);
  }
}

export class Child {
  readonly process: ChildProcess;
  readonly ended: Promise<void>;
  /** The end of what it has printed. */
  printed = "";
  readonly #abort: NodeJS.Signals;

  constructor(program: string, args: string[], options: SpawnOptions & { abort?: NodeJS.Signals } = {}) {
    this.process = spawn(program, args, { ...options, env: { ...process.env, ...options.env } });
    this.#abort = options.abort ?? "SIGKILL";
    const note = (text: unknown) => {
      this.printed = `${this.printed}${text}`.slice(-20_000);
    };
    this.process.on("error", note);
    for (const stream of [this.process.stdout, this.process.stderr]) stream?.on("data", note);
    running.add(this);
    this.ended = new Promise((resolve) => this.process.on("close", resolve)).then(() => void running.delete(this));
  }

  get pid(): number {
    return this.process.pid as number;
  }

  get isRunning(): boolean {
    return running.has(this);
  }

  failure(): Error {
    return new Error(`${this.process.spawnfile} ended with ${this.process.exitCode}:\n${this.printed}`);
  }

  async ready(isReady: () => Promise<boolean>) {
    const check = async () => {
      if (!this.isRunning) throw this.failure();
      return isReady().catch(() => false);
    };
    await until(`${this.process.spawnfile} to start`, check, 120);
  }

  async listening(port: number) {
    await this.ready(async () => {
      const socket = connect(port, "127.0.0.1");
      await once(socket, "connect").finally(() => socket.destroy());
      return true;
    });
  }

  async stop(signal = this.#abort) {
    this.process.kill(signal);
    await this.ended;
  }
}

/** Runs a program to its end, which must be a success. */
export async function output(program: string, args: string[], options: SpawnOptions = {}, input = ""): Promise<string> {
  const child = new Child(program, args, options);
  child.process.stdin?.on("error", () => {}).end(input);
  await child.ended;
  if (child.process.exitCode !== 0) throw child.failure();
  return child.printed.trim();
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Resident megabytes, now or at their peak. */
export function memory(pid: number, kind: "VmRSS" | "VmHWM"): number {
  return (Number.parseInt(readFileSync(`/proc/${pid}/status`, "utf8").split(`${kind}:`)[1], 10) * 1024) / 1e6;
}

export function cpuSeconds(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

export async function removeAll() {
  while (running.size > 0) await Promise.all([...running].map((child) => child.stop()));
  if (root) await rm(root, { recursive: true, force: true, maxRetries: 3 });
}
