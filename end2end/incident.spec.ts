// Thousands of orders fail for one reason. An operator finds it, and sends them again.

import { expect, type Page } from "@playwright/test";
import { button, figure, link, logIn, matchCount, openEntries, rows, state, title } from "./fixtures/dashboard.ts";
import { failedOrders } from "./fixtures/orders.ts";
import { test } from "./fixtures/test.ts";

/** From the overview to the entries that share what sets the cause apart. */
async function findBrazilianOrders(page: Page, source: string): Promise<void> {
  await link(page, "Overview").click();
  await link(page, new RegExp(`^TaxError .* ${source}$`)).click();
  const traits = page.locator(".card", { hasText: "What these have in common" }).getByRole("link");
  await expect(traits).toHaveText(["shipping.country is BR in 100% of these and 0% of the rest"]);
  await traits.click();
  // The first count stops after a moment. An island finishes it; without one, a link does.
  await expect(async () => {
    if (await link(page, "Count further").isVisible()) await link(page, "Count further").click({ timeout: 1000 });
    await expect(matchCount(page)).toHaveText("2,000 entries", { timeout: 1000 });
  }).toPass();
}

async function previewRetryOfAll(page: Page): Promise<void> {
  await page.getByLabel(/^All .*that match$/).check();
  await button(page, "Retry…").click();
  await expect(state(page)).toHaveText("preview");
}

const sorted = (bodies: (Buffer | string)[]) => bodies.map(String).sort();

test("an operator finds the cause, tries a few, and follows the retry of the rest", async ({
  page,
  server,
  source,
  receiver,
}) => {
  const orders = failedOrders(source, 2000, 600);
  await server.report(orders);
  await logIn(page, server, "operator");
  await findBrazilianOrders(page, source);
  const list = page.url();

  for (const index of [0, 1, 2]) await rows(page).nth(index).getByRole("checkbox").check();
  await button(page, "Retry…").click();
  await button(page, "Retry 3 entries").click();
  await expect(state(page)).toHaveText("done");
  await expect(figure(page, "Succeeded")).toHaveText("3");

  await page.goto(list);
  await previewRetryOfAll(page);
  await expect(title(page)).toHaveText("Retry 1,997 entries");
  await expect(page.locator("div:has(> h2:text('Matched, and skipped')) .facet")).toHaveText([/resolved.*3$/]);
  expect(receiver.bodies).toHaveLength(3);

  // The receiver stalls part of the way, so that there is progress to see.
  let release = () => {};
  const released = new Promise<number>((resolve) => {
    release = () => resolve(200);
  });
  receiver.answer = () => (receiver.bodies.length > 500 ? released : 200);
  await button(page, "Retry 1,997 entries").click();
  await expect(figure(page, "Succeeded")).toHaveText(/^4\d\d$/);
  await expect(state(page)).toHaveText("running");
  release();
  await expect(state(page)).toHaveText("done", { timeout: 60_000 });
  await expect(figure(page, "Succeeded")).toHaveText("1,997");
  expect(sorted(receiver.bodies)).toEqual(sorted(orders.slice(0, 2000).map((order) => order.payload)));

  await openEntries(page, server, `source:${source} status:dead`);
  await expect(matchCount(page)).toHaveText("600 entries");
});

test("a trial that fails halts the retry, which resumes after the fix", async ({ page, server, source, receiver }) => {
  await server.report(failedOrders(source, 150, 0));
  receiver.answer = () => 500;
  await logIn(page, server, "operator");
  await openEntries(page, server, `source:${source}`);
  await previewRetryOfAll(page);
  await button(page, "Retry 150 entries").click();
  await expect(state(page)).toHaveText("halted");
  await expect(figure(page, "Failed")).toHaveText("20");
  await expect(page.locator(".card", { hasText: "Replies to the first failures" })).toContainText("500");
  expect(receiver.bodies).toHaveLength(20);

  receiver.answer = () => 200;
  await button(page, "Resume the other 130").click();
  await expect(state(page)).toHaveText("done");
  await expect(figure(page, "Succeeded")).toHaveText("130");
  expect(receiver.bodies).toHaveLength(150);
});

test.describe("with JavaScript off", () => {
  test.use({ javaScriptEnabled: false });

  test("links and forms alone find the cause and retry it", async ({ page, server, source, receiver }) => {
    const orders = failedOrders(source, 2000, 600);
    await server.report(orders);
    await logIn(page, server, "operator");
    await findBrazilianOrders(page, source);
    await previewRetryOfAll(page);
    await button(page, "Retry 2,000 entries").click();
    await expect(state(page)).toHaveText(/running|done/);
    await expect(async () => {
      await page.reload();
      expect(await state(page).textContent()).toBe("done");
    }).toPass({ timeout: 60_000 });
    await expect(figure(page, "Succeeded")).toHaveText("2,000");
    expect(sorted(receiver.bodies)).toEqual(sorted(orders.slice(0, 2000).map((order) => order.payload)));
  });
});
