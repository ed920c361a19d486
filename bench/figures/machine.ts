// The hardware, versions and settings behind a set of figures.

import { availableParallelism, cpus, loadavg, release, totalmem } from "node:os";
import manifest from "../package.json" with { type: "json" };
import type { Rig } from "../rig.ts";
import { SETTINGS } from "../services/postgres.ts";
import { output } from "../services/processes.ts";

const PEERS = ["graphile-worker", "pg-boss", "@pg-boss/dashboard", "archiver", "@aws-sdk/lib-storage"] as const;

export async function describe({ options }: Rig): Promise<Record<string, string>> {
  const version = async (program: string, flag = "--version") => (await output(program, [flag])).split("\n")[0];
  const memory = (totalmem() / 2 ** 30).toFixed(0);
  return {
    Hardware: `${availableParallelism()} × ${cpus()[0].model}, ${memory} GiB, Linux ${release()}`,
    "Load before the start": loadavg()[0].toFixed(2),
    Restante: await version(options.binary),
    PostgreSQL: `${await version("postgres")}; ${SETTINGS.join(", ")}`,
    Servers: `${await version("minio")}; ${await version("nginx", "-v")}`,
    Peers: `${PEERS.map((name) => `${name} ${manifest.dependencies[name]}`).join(", ")}; Node ${process.version}`,
    Run: `--shape ${options.shape.name} --scale ${options.scale} --runs ${options.runs}`,
  };
}
