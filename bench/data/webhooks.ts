// GitHub's webhook payloads of about 10 KB, as collected by Octokit, each with a number of its own added.

import { createRequire } from "node:module";
import type { Shape } from "./events.ts";
import { Random } from "./random.ts";

const kinds: { name: string; examples: object[] }[] = createRequire(import.meta.url)("@octokit/webhooks-examples");
const examples = kinds.flatMap(({ name, examples }) => examples.map((example) => ({ name, example })));

function event(n: number) {
  const { name, example } = new Random(n).pick(examples);
  return { type: name, payload: { delivery_id: n, ...example } };
}

export const webhooks: Shape = {
  name: "webhooks",
  weight: 10,
  event,
  unique: "delivery_id",
  common: ["action", "created"],
  numeric: "sender.id",
  columns: "id bigint, type text, payload jsonb",
  row: (n) => ({ id: n, ...event(n) }),
};
