// Input that was not written for Restante: GitHub's webhook payloads, as collected by Octokit.

import { writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect } from "@playwright/test";
import {
  button,
  download,
  figure,
  link,
  logIn,
  matchCount,
  openEntries,
  requestPackage,
  search,
  state,
} from "./fixtures/dashboard.ts";
import { reportJson } from "./fixtures/server.ts";
import { test } from "./fixtures/test.ts";

type Payload = { repository?: { owner?: { login?: string } } };
type Webhook = { name: string; examples: Payload[] };

const webhooks: Webhook[] = createRequire(import.meta.url)("@octokit/webhooks-examples");
const events = webhooks.flatMap(({ name, examples }) =>
  examples.map((example) => ({ name, owner: example.repository?.owner?.login, json: JSON.stringify(example) })),
);
const ownedBy = (owner: string) => events.filter((event) => event.owner === owner);

test("GitHub's payloads are imported, found, retried and exported", async ({ page, server, source, receiver }) => {
  const file = join(server.directory, "github.ndjson");
  const lines = events.map(({ name, json }) =>
    reportJson({ source, event_type: name, error: `no handler for ${name}`, payload: json }),
  );
  await writeFile(file, lines.join("\n"));
  expect(await server.run(["import", file])).toBe("Imported 329 entries.");

  await logIn(page, server, "operator");
  await openEntries(page, server, `source:${source}`);
  await expect(matchCount(page)).toHaveText("329 entries");
  for (const owner of ["octo-org", "Octocoders", "Codertocat"]) {
    await search(page, `source:${source} payload.repository.owner.login:${owner}`);
    await expect(matchCount(page)).toHaveText(`${ownedBy(owner).length} entries`);
  }
  const [found, list] = [ownedBy("Codertocat"), page.url()];

  await page.getByLabel(`All ${found.length} that match`).check();
  await button(page, "Retry…").click();
  await button(page, `Retry ${found.length} entries`).click();
  await expect(state(page)).toHaveText("done");
  await expect(figure(page, "Succeeded")).toHaveText(String(found.length));
  const sent = found.map((event) => Buffer.from(event.json));
  expect(Buffer.concat(receiver.bodies.sort(Buffer.compare)).equals(Buffer.concat(sent.sort(Buffer.compare)))).toBe(
    true,
  );

  await page.goto(list);
  await page.getByLabel(`All ${found.length} that match`).check();
  await button(page, "Export…").click();
  await requestPackage(page, "For the integrations team");
  await expect(state(page)).toHaveText("READY");
  await expect(page.getByRole("row", { name: "entries.jsonl" })).toContainText(`${found.length} rows`);
  const { path, sha256 } = await download(page);
  expect(await server.run(["verify", path])).toContain(sha256);

  await link(page, "Exports").click();
  await expect(page.getByRole("row", { name: "Codertocat" }).getByTitle(sha256)).toContainText(sha256.slice(0, 12));
});
