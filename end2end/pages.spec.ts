// Every page, with markup in every field: it stays text, and the page stays accessible and fits a phone.

import { AxeBuilder } from "@axe-core/playwright";
import { type Cookie, expect, type Page, test } from "@playwright/test";
import { button, link, logIn, requestPackage, state, title } from "./fixtures/dashboard.ts";
import { Receiver } from "./fixtures/receiver.ts";
import { Server } from "./fixtures/server.ts";

const MARKUP = "</textarea></script><img src=x onerror=alert(1)>";

let server: Server;
let receiver: Receiver;
let session: Cookie[];
const urls = { entry: "", cause: "", preview: "", result: "", request: "", export: "" };

function report(source: string, message: string, value: string) {
  return {
    source,
    event_type: MARKUP,
    key: `${MARKUP}${value}`,
    error: { type: MARKUP, message, stack: MARKUP },
    headers: { [MARKUP]: MARKUP, "x-note": MARKUP },
    context: { [MARKUP]: MARKUP },
    payload: JSON.stringify({ [MARKUP]: value, nested: [{ [MARKUP]: MARKUP }] }),
  };
}

test.beforeAll(async ({ browser }) => {
  receiver = await Receiver.start();
  receiver.answer = () => 500;
  receiver.html = MARKUP;
  server = await Server.serve(receiver.sourceConfig(MARKUP));
  await server.addUser(MARKUP, "admin");
  await server.run(["token", "create", `${MARKUP} token`, "--role", "producer", "--source", MARKUP]);
  // Enough of two causes for a payload value to stand out, and a source with no destination.
  const many = (message: string, value: string) =>
    Array.from({ length: 12 }, (_, index) => ({ ...report(MARKUP, message, value), key: `${MARKUP}${value}${index}` }));
  const [id] = await server.report([...many(MARKUP, MARKUP), ...many("other", "plain"), report(`${MARKUP}2`, "", "")]);
  urls.entry = `${server.url}/entries/${id}`;

  const page = await browser.newPage();
  await logIn(page, server, MARKUP);
  await page.goto(urls.entry);
  await link(page, "Others with this cause").click();
  await page.getByLabel("Note for colleagues").fill(MARKUP);
  await button(page, "Save note").click();
  await expect(page.getByRole("status")).toHaveText("The note is saved.");
  urls.cause = page.url();

  await button(page, "Retry all…").click();
  await page.getByLabel("Reason").fill(MARKUP);
  await button(page, "Retry 12 entries").click();
  await expect(state(page)).toHaveText("done");
  urls.result = page.url();

  await page.goto(urls.cause);
  await button(page, "Purge all…").click();
  await expect(state(page)).toHaveText("preview");
  urls.preview = page.url();

  urls.request = `${server.url}/exports/new?${new URLSearchParams({ recipe: "entries", "p.q": `"${MARKUP}"` })}`;
  await page.goto(urls.request);
  await requestPackage(page, MARKUP);
  await expect(state(page)).toHaveText("READY");
  urls.export = page.url();
  await page.request.get(`${urls.export}/download`);
  session = await page.context().cookies();
  await page.close();
});

test.afterAll(async () => {
  await server?.stop();
  await receiver?.stop();
});

const at = (path: string, query: Record<string, string> = {}) => `${server.url}${path}?${new URLSearchParams(query)}`;

type View = {
  url: () => string;
  /** What to do on arriving. */
  act?: (page: Page) => Promise<void>;
  /** Where the markup must be shown. */
  shownIn?: string[];
  status?: number;
};

const VIEWS: Record<string, View> = {
  overview: { url: () => at("/") },
  entries: {
    url: () => at("/entries", { q: `source:"${MARKUP}"`, columns: "payload.nested" }),
    shownIn: ["#facets", "table.entries", "#filter"],
  },
  "filter error": { url: () => at("/entries", { q: `status:"${MARKUP}"` }), status: 400 },
  "entry tree": { url: () => urls.entry, shownIn: [".error", ".tree .key", ".tree .value", "dt", "dd", "#timeline"] },
  "entry raw": { url: () => `${urls.entry}?view=raw`, shownIn: [".card > pre"] },
  "entry editor": { url: () => `${urls.entry}/edit`, shownIn: ["textarea"] },
  "entry difference": {
    url: () => `${urls.entry}/edit`,
    act: async (page) => {
      await page.getByLabel("Body").fill((await page.getByLabel("Body").inputValue()).replace("nested", "edited"));
      await button(page, "Show the difference").click();
      await expect(page.locator("ins")).toHaveText("edited");
    },
    shownIn: ["pre"],
  },
  cause: { url: () => urls.cause, shownIn: ["h1", ".traits", "textarea"] },
  operations: { url: () => at("/operations") },
  "operation preview": { url: () => urls.preview },
  "operation result": { url: () => urls.result, shownIn: ["main > p.soft", "#progress", "#sample"] },
  sources: { url: () => at("/sources"), shownIn: ["h2", "pre"] },
  exports: { url: () => at("/exports") },
  request: { url: () => urls.request, shownIn: [".subject", "input"] },
  export: { url: () => urls.export, shownIn: ["#record", "#downloads"] },
  receipt: { url: () => `${urls.export}/receipt` },
  audit: { url: () => at("/audit", { state: "READY", subject: MARKUP }), shownIn: ["table", "input"] },
  "audit log": { url: () => at("/audit/log") },
  settings: { url: () => at("/settings") },
  login: { url: () => at("/login", { next: MARKUP }), shownIn: ["input"] },
  "not found": { url: () => at(`/${encodeURIComponent(MARKUP)}`), shownIn: ["header"], status: 404 },
};

async function seriousViolations(page: Page): Promise<string[]> {
  const { violations } = await new AxeBuilder({ page })
    .options({ resultTypes: ["violations"] })
    .setLegacyMode()
    .analyze();
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.slice(0, 3).map((node) => `${id}: ${node.html}\n${node.failureSummary}`));
}

/** A card hides what overflows it, so a table that is too wide does not widen the page. */
function clippedTables(page: Page): Promise<string[]> {
  return page.locator("table:not(.scroll table)").evaluateAll((tables) => {
    const right = (element: Element | null) => element?.getBoundingClientRect().right ?? 0;
    return tables
      .filter((table) => right(table) > right(table.closest(".card")))
      .map((table) => `${right(table)} px: ${table.textContent.slice(0, 80)}`);
  });
}

for (const [name, { url, act, shownIn = ["main"], status = 200 }] of Object.entries(VIEWS)) {
  test(`the ${name} page shows markup as text, is accessible, and fits a phone`, async ({ page, context }) => {
    const faults: string[] = [];
    page.on("dialog", (dialog) => {
      faults.push(`dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      // Chromium logs the status of the page itself, where that is an error.
      const isOwnStatus = message.location().url === url() && message.text().includes(`status of ${status}`);
      if (message.type() === "error" && !isOwnStatus) faults.push(message.text());
    });
    if (name !== "login") await context.addCookies(session);

    expect((await page.goto(url()))?.status()).toBe(status);
    await act?.(page);
    await expect(title(page)).toHaveCount(1);
    // Leptos sets this when it has loaded the islands' code, which the login page does without.
    if (name !== "login") await page.waitForFunction(() => "__hydrateIsland" in window);
    await page.locator("details").evaluateAll((all) => {
      for (const details of all) details.setAttribute("open", "");
    });
    for (const selector of shownIn) {
      const texts = await page
        .locator(selector)
        .evaluateAll((all) => all.map((element) => ("value" in element ? element.value : element.textContent)));
      expect.soft(texts.join("\n"), selector).toContain(MARKUP);
    }
    await expect(page.locator("img")).toHaveCount(0);

    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      expect.soft(await seriousViolations(page), colorScheme).toEqual([]);
    }
    await page.setViewportSize({ width: 390, height: 844 });
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), "width").toBeLessThanOrEqual(390);
    expect.soft(await clippedTables(page), "tables cut off").toEqual([]);
    expect(faults).toEqual([]);
  });
}
