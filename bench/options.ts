// The command line.

import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Shape } from "./data/events.ts";
import { orders } from "./data/orders.ts";
import { webhooks } from "./data/webhooks.ts";
import { type Work, works } from "./works/index.ts";

export type Options = {
  binary: string;
  scale: number;
  runs: number;
  peers: boolean;
  shape: Shape;
  keep: boolean;
  out: string;
  works: Work[];
};

const USAGE = `Usage: node bench/main.ts BINARY [OPTION...] [WORK...]

  --scale N      a share of the full size, such as 0.02 (default 1)
  --runs N       how often each contestant runs (default 3)
  --no-peers     run Restante alone
  --shape NAME   orders, of 1 KB (default), or webhooks, of 10 KB and a tenth as many
  --keep         leave the last server and its database up, until interrupted
  --out FILE     where the raw figures go, as JSON (default: in the temporary directory)

Needs Linux, with initdb, postgres, minio and nginx on the PATH. Its data goes in TMPDIR.
The bridges also need rabbitmq-server, epmd, cc and librdkafka, and a binary built with Kafka.

Works run in this order; those marked * only when named:

${works.map((work) => `  ${`${work.name}${work.onRequest ? " *" : ""}`.padEnd(15)}${work.about}`).join("\n")}`;

export function readOptions(): Options {
  try {
    return parse();
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

function parse(): Options {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      scale: { type: "string", default: "1" },
      runs: { type: "string", default: "3" },
      "no-peers": { type: "boolean", default: false },
      shape: { type: "string", default: "orders" },
      keep: { type: "boolean", default: false },
      out: { type: "string", default: join(tmpdir(), `restante-bench-${Date.now()}.json`) },
      help: { type: "boolean", short: "h" },
    },
  });
  if (values.help) {
    console.log(USAGE);
    process.exit(0);
  }
  const [binary, ...names] = positionals;
  const [scale, runs] = [Number(values.scale), Number(values.runs)];
  const shape = [orders, webhooks].find(({ name }) => name === values.shape);
  const unknown = names.find((name) => !works.some((work) => work.name === name));
  if (!binary) throw new Error("Name the release binary.");
  if (!(scale > 0 && Number.isFinite(scale))) throw new Error("--scale must be a number above 0.");
  if (!(Number.isInteger(runs) && runs > 0)) throw new Error("--runs must be a whole number above 0.");
  if (!shape) throw new Error(`There is no shape named ${values.shape}.`);
  if (unknown) throw new Error(`There is no work named ${unknown}.`);
  return {
    binary: resolve(binary),
    scale,
    runs,
    peers: !values["no-peers"],
    shape,
    keep: values.keep,
    out: resolve(values.out),
    works: works.filter((work) => (names.length > 0 ? names.includes(work.name) : !work.onRequest)),
  };
}
