import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, type Page } from "@playwright/test";
import {
  button,
  download,
  link,
  logIn,
  openEntries,
  requestPackage,
  sha256,
  state,
  title,
} from "./fixtures/dashboard.ts";
import { failedOrders } from "./fixtures/orders.ts";
import { Server } from "./fixtures/server.ts";
import { test } from "./fixtures/test.ts";

test("an operator exports the entries that match a filter", async ({ page, server, source }) => {
  await server.report(failedOrders(source, 7, 5));
  await logIn(page, server, "operator");
  await openEntries(page, server, `source:${source} payload.shipping.country:BR`);
  await page.getByLabel("All 7 that match").check();
  await button(page, "Export…").click();
  await requestPackage(page, "For the tax team");
  await expect(state(page)).toHaveText("READY");
  await expect(page.getByRole("row", { name: "entries.jsonl" })).toContainText("7 rows");

  const file = await download(page);
  await expect(page.locator("#sha256")).toHaveText(file.sha256);
  await server.run(["verify", file.path]);
});

test.describe("in the demo's shop", () => {
  let demo: Server;

  test.beforeAll(async () => {
    demo = await Server.demo();
  });
  test.afterAll(() => demo?.stop());

  const logInAs = async (page: Page, role: string) =>
    logIn(page, demo, role, await demo.printed(new RegExp(`^ +${role} +(\\w+)$`, "m")));

  const setTtl = (ttl: string) => demo.reconfigure((config) => config.replace(/^ttl = .*/m, `ttl = "${ttl}"`));

  async function requestCustomer(page: Page, number: number): Promise<void> {
    await link(page, "Exports").click();
    await page.getByLabel("Customer").fill(`customer${number}@example.com`);
    await button(page, "Continue…").click();
    const customer = `Customer ${number}, customer${number}@example.com`;
    await page.getByRole("link", { name: customer }).click();
    await expect(page.locator(".subject")).toHaveText(customer);
    // The number cannot be changed while the button would still ask for the old one.
    await expect(page.getByLabel("Customer")).toHaveCount(0);
    await link(page, "Change").click();
    await expect(page.getByLabel("Customer")).toHaveValue(String(number));
    await expect(button(page, "Request the package")).toHaveCount(0);
    await button(page, "Continue…").click();
    await requestPackage(page, `Access request, ticket ${number}`);
  }

  test("staff find a customer, watch the package being built, and download what the page describes", async ({
    page,
  }) => {
    // The shop is so small that a package would be ready before its page had loaded.
    const slowTable = 'tables.slow = "select id from customer, pg_sleep(2) where id = $1"\n';
    await demo.reconfigure((config) => config.replace("tables.orders", (next) => slowTable + next));
    await logInAs(page, "staff");
    await requestCustomer(page, 21);
    await expect(state(page)).toHaveText(/PENDING|RUNNING/);
    await expect(state(page)).toHaveText("READY");
    await demo.reconfigure((config) => config.replace(slowTable, ""));

    await expect(page.getByRole("row", { name: "customer.jsonl" })).toContainText("1 row");
    await expect(page.getByRole("row", { name: "invoices" })).toContainText(/\d+ files/);
    const file = await download(page);
    await expect(page.locator("#sha256")).toHaveText(file.sha256);
    await expect(page.locator("#downloads")).toContainText("complete");
  });

  test("a link needs no cookie, and answers 410 once revoked", async ({ page }) => {
    await logInAs(page, "staff");
    await requestCustomer(page, 22);
    await button(page, "Make a link").click();
    const url = await page.getByRole("status").locator("code").innerText();
    const bytes = Buffer.from(await (await fetch(url)).arrayBuffer());
    await expect(page.locator("#sha256")).toHaveText(sha256(bytes));

    await button(page, "Revoke 1 link").click();
    await expect(page.getByRole("status")).toHaveText("Revoked 1 link.");
    expect((await fetch(url)).status).toBe(410);
  });

  test("an expired package is gone from disk, and leaves the auditor a one-page receipt", async ({ page }) => {
    await setTtl("8s");
    await logInAs(page, "staff");
    await requestCustomer(page, 23);
    await expect(state(page)).toHaveText("READY");
    const record = page.url();
    const files = async () => {
      const names = await readdir(join(demo.directory, "demo/packages"));
      return names.filter((name) => name.startsWith(`export-${record.split("/").pop()}-`));
    };
    expect(await files()).toHaveLength(1);
    const file = await download(page);
    await setTtl("10m");

    await expect(state(page)).toHaveText("EXPIRED", { timeout: 30_000 });
    expect(await files()).toEqual([]);
    expect((await page.request.get(`${record}/download`)).status()).toBe(410);

    await button(page, "Log out").click();
    await expect(title(page)).toHaveText("Log in to Restante");
    await logInAs(page, "auditor");
    // The demo starts with one that was destroyed before anyone took it.
    await expect(page.getByRole("row", { name: "customer12@" })).toContainText(/EXPIRED\s*never/);
    await page.getByLabel("Subject").fill("customer23@");
    await button(page, "Search").click();
    await expect(page.locator("tbody tr")).toHaveText([/customer23@.*EXPIRED\s*in full/]);
    await page.locator("tbody tr").getByRole("link").click();
    await expect(page.getByRole("article")).toContainText("was downloaded in full, and has been destroyed");
    await expect(page.getByRole("article")).toContainText(file.sha256);
    for (const format of ["A4", "Letter"]) {
      const pdf = (await page.pdf({ format })).toString("latin1");
      expect(pdf.match(/\/Type \/Page\b/g), format).toHaveLength(1);
    }
  });

  test("an auditor reads a record, but neither its package nor an entry", async ({ page }) => {
    await logInAs(page, "auditor");
    await link(page, "Ready").click();
    await page.getByRole("link", { name: "customer7@" }).click();
    await link(page, "Full record").click();
    await expect(page.locator("#state")).toHaveText("READY");
    await expect(link(page, /^Download/).or(button(page, "Make a link"))).toHaveCount(0);

    const { items } = await demo.api<{ items: { id: string }[] }>("/entries?limit=1");
    const entry = `${demo.url}/entries/${items[0].id}`;
    for (const url of [`${page.url()}/download`, `${demo.url}/entries`, entry, `${entry}/body`]) {
      expect((await page.goto(url))?.status(), url).toBe(403);
      await expect(title(page)).toHaveText("Not open to you");
    }
  });
});
