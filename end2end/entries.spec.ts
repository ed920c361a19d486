import { expect } from "@playwright/test";
import {
  button,
  filterBar,
  islandsStarted,
  link,
  logIn,
  matchCount,
  openEntries,
  rows,
  search,
  state,
  title,
} from "./fixtures/dashboard.ts";
import { failedOrders } from "./fixtures/orders.ts";
import { test } from "./fixtures/test.ts";

test.beforeEach(async ({ page, server, source }) => {
  await server.report(failedOrders(source, 2, 4));
  await logIn(page, server, "operator");
  await openEntries(page, server, `source:${source}`);
  await islandsStarted(page);
});

test("entries are listed newest first, and filtered by field and by payload path", async ({ page, source }) => {
  await expect(rows(page)).toContainText([6, 5, 4, 3, 2, 1].map((id) => `"order_id":${id}`));

  await search(page, `source:${source} error.type:TaxError`);
  await expect(rows(page)).toContainText(["no tax rate for order 2", "no tax rate for order 1"]);

  await search(page, `source:${source} payload.shipping.country:DE payload.order_id>4`);
  await expect(matchCount(page)).toHaveText("1 entry");
  await expect(rows(page)).toContainText(['"order_id":6']);

  await search(page, `source:${source} payload.shipping.country:JP`);
  await expect(page.getByText("No entry matches")).toBeVisible();
});

test("a typo in the filter is marked, and its suggestion is one click away", async ({ page, source }) => {
  await search(page, `source:${source} stauts:dead`);
  await expect(page.getByRole("alert").locator("mark")).toHaveText("stauts");
  await expect(rows(page)).toHaveCount(0);
  await link(page, `source:${source} status:dead`).click();
  await expect(matchCount(page)).toHaveText("6 entries");
});

test("completion offers a field, then a path, then a value", async ({ page, source }) => {
  const options = page.getByRole("option").locator("code");
  await filterBar(page).fill(`source:${source} pay`);
  await expect(options).toHaveText(["payload."]);
  await page.keyboard.press("Tab");

  await page.keyboard.type("ship");
  await expect(options).toHaveText(["payload.shipping.country:"]);
  await options.click();

  await page.keyboard.type("B");
  await expect(options).toHaveText(["payload.shipping.country:BR"]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(filterBar(page)).toHaveValue(`source:${source} payload.shipping.country:BR `);
  await page.keyboard.press("Enter");
  await expect(matchCount(page)).toHaveText("2 entries");
});

test("? shows the guide, / goes to the filter, j and k move, and Enter opens", async ({ page, source }) => {
  await page.keyboard.press("?");
  await expect(page.locator("#syntax")).toBeVisible();
  await page.keyboard.press("Escape");
  await expect(page.locator("#syntax")).toBeHidden();

  await page.keyboard.type("/ jkxr");
  await expect(filterBar(page)).toHaveValue(`source:${source} jkxr`);
  await filterBar(page).blur();

  await page.keyboard.type("jjjk");
  await expect(rows(page).nth(1).getByRole("link")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(title(page)).toHaveText(/^Entry \d+$/);
  await expect(page.getByText("pricing timed out after 3005 ms")).toBeVisible();
});

test("x selects a row, Shift-click a range, and r previews their retry", async ({ page }) => {
  await page.keyboard.type("jjx");
  await expect(page.getByText("1 selected")).toBeVisible();
  const fifth = rows(page).nth(4).getByRole("checkbox");
  await fifth.click({ modifiers: ["Shift"] });
  await expect(page.getByText("4 selected")).toBeVisible();

  await page.keyboard.press("r");
  await expect(title(page)).toHaveText("Retry 4 entries");
  await expect(state(page)).toHaveText("preview");
  const sample = (await rows(page).allTextContents()).map((row) => /"order_id":(\d)/.exec(row)?.[1]);
  expect(sample.sort()).toEqual(["2", "3", "4", "5"]);
});

test("a payload path becomes a column, which outlasts a search", async ({ page, source }) => {
  const cells = rows(page).locator("td.mono");
  await page.getByLabel("Payload path to add as a column").fill("payload.order_id");
  await button(page, "Add column").click();
  await expect(cells).toHaveText(["6", "5", "4", "3", "2", "1"]);

  await search(page, `source:${source} error:tax`);
  await expect(cells).toHaveText(["2", "1"]);
  await link(page, "Remove the column payload.order_id").click();
  await expect(cells).toHaveCount(0);
});

test("new arrivals show as a count, and move no row", async ({ page, server, source }) => {
  await server.report([...failedOrders(source, 3, 0), ...failedOrders("elsewhere", 1, 0)]);
  await expect(link(page, "3 new, show")).toBeVisible();
  await expect(rows(page)).toHaveCount(6);
  await link(page, "3 new, show").click();
  await expect(rows(page)).toHaveCount(9);
});
