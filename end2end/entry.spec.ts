import { expect } from "@playwright/test";
import { button, link, logIn, matchCount, openEntries, rows, state, title } from "./fixtures/dashboard.ts";
import { test } from "./fixtures/test.ts";

// Parsing this and writing it again would change its spaces, its order, its escape and both numbers.
const PAYLOAD = '{"z": 9007199254740993,  "price": 1.10,\n "note": "caf\\u00e9 ☕", "country": "Brasil"}';

test.beforeEach(async ({ page, server, source }) => {
  await server.report([{ source, payload: PAYLOAD, error: "unknown country" }]);
  await logIn(page, server, "operator");
  await openEntries(page, server, `source:${source}`);
  await rows(page).getByRole("link").click();
  await expect(state(page)).toHaveText("dead");
});

test("a payload is shown as it came, and a value leads to its filter", async ({ page }) => {
  await link(page, "Raw").click();
  await expect.poll(() => page.locator("pre").textContent()).toBe(PAYLOAD);
  await link(page, "Tree").click();
  await expect(link(page, "1.10")).toBeVisible();
  await link(page, "9007199254740993").click();
  await expect(page).toHaveURL((url) => url.searchParams.get("q") === "payload.z:9007199254740993");
  await expect(rows(page).first()).toContainText("unknown country");
});

test.describe("in Kathmandu", () => {
  test.use({ timezoneId: "Asia/Kathmandu" });

  test("a time is the same instant as anywhere else", async ({ page, server, source }) => {
    await server.report([{ source, payload: "1", error: "late", failed_at: "2026-10-25T02:30:00+01:00" }]);
    await openEntries(page, server, `source:${source} failed:2026-10-25`);
    await expect(rows(page).locator("time")).toHaveAttribute("title", "25 Oct 2026, 01:30:00 UTC");
  });
});

test("a retry sends the original bytes, signed", async ({ page, receiver }) => {
  await button(page, "Retry").click();
  await expect(state(page)).toHaveText("resolved");
  await expect(page.locator("#timeline")).toContainText("Attempt 1 delivered");
  await expect(page.locator("#timeline")).toContainText("Retry by operator");
  expect(receiver.bodies).toEqual([Buffer.from(PAYLOAD)]);
});

test("a purge takes a reason and hides the entry, until it is undone", async ({ page, server, source }) => {
  const entry = page.url();
  await button(page, "Purge…").click();
  await expect(page.getByLabel("Reason")).toHaveAttribute("required");
  await page.getByLabel("Reason").fill("a test order");
  await button(page, "Purge 1 entry").click();
  await expect(state(page)).toHaveText("done");
  const purge = page.url();
  await openEntries(page, server, `source:${source}`);
  await expect(matchCount(page)).toHaveText("0 entries");

  await page.goto(purge);
  await button(page, "Undo").click();
  await expect(title(page)).toHaveText("Restore 1 entry");
  await expect(state(page)).toHaveText("done");
  await page.goto(entry);
  await expect(state(page)).toHaveText("dead");
  await expect(page.locator("#timeline li", { hasText: "Purge by operator" })).toContainText("a test order");
});

test("edit and retry shows the difference, and changes nothing else", async ({ page, receiver }) => {
  const original = page.url();
  await link(page, "Edit and retry…").click();
  await expect(page.getByLabel("Body")).toHaveValue(PAYLOAD);
  const edited = PAYLOAD.replace("Brasil", "BR");
  await page.getByLabel("Body").fill(`${edited} `);
  await button(page, "Show the difference").click();
  await expect(page.getByLabel("Body")).toHaveCount(0);
  await button(page, "Back to editing").click();
  await expect(page.getByLabel("Body")).toHaveValue(`${edited} `);
  await page.getByLabel("Body").fill(edited);
  await button(page, "Show the difference").click();
  await expect(page.locator("del")).toHaveText(["Brasil"]);
  await expect(page.locator("ins")).toHaveText(["BR"]);
  expect(receiver.bodies).toEqual([]);

  await button(page, "Send the edited copy").click();
  await expect(state(page)).toHaveText("resolved");
  expect(receiver.bodies).toEqual([Buffer.from(edited)]);
  await link(page, /^entry \d+$/).click();
  await expect(page).toHaveURL(original);
  await expect(state(page)).toHaveText("resolved");
  expect(await (await page.request.get(`${original}/body`)).text()).toBe(PAYLOAD);
});
