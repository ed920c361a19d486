import { expect } from "@playwright/test";
import { button, filterBar, link, logIn, submitLogin, title } from "./fixtures/dashboard.ts";
import { failedOrders } from "./fixtures/orders.ts";
import { PASSWORD } from "./fixtures/server.ts";
import { test } from "./fixtures/test.ts";

test("the set-up link creates the admin, and works once", async ({ page, serve }) => {
  const server = await serve();
  const setUp = await server.printed(/Create the first admin at (\S+)\n/);
  await page.goto(setUp);
  await page.getByLabel("Name").fill("ada");
  await page.getByLabel("Password").fill(PASSWORD);
  await button(page, "Create and log in").click();
  await expect(page.getByText("Nothing here yet")).toBeVisible();
  expect(await server.run(["user", "list"])).toMatch(/^ada +admin /m);

  await button(page, "Log out").click();
  await expect(title(page)).toHaveText("Log in to Restante");
  expect((await page.goto(setUp))?.ok()).toBe(false);
  await expect(button(page, "Create and log in")).toBeHidden();
});

test("logging out ends the session, even for a copy of its cookie", async ({ page, context, server }) => {
  await logIn(page, server, "viewer");
  const cookies = await context.cookies();
  await button(page, "Log out").click();
  await expect(title(page)).toHaveText("Log in to Restante");

  await context.addCookies(cookies);
  await page.goto(`${server.url}/entries`);
  await expect(title(page)).toHaveText("Log in to Restante");
});

test("a wrong password and an unknown name are refused in the same words", async ({ page, server }) => {
  for (const name of ["viewer", "nobody"]) {
    await page.goto(`${server.url}/login`);
    await submitLogin(page, name, "not the password");
    await expect(page.getByRole("alert")).toHaveText("The name or the password is wrong.");
    await expect(button(page, "Log out")).toBeHidden();
  }
});

test("a closed page leads to the login and back, even after a wrong password", async ({ page, server }) => {
  const wanted = `${server.url}/entries?q=status%3Adead`;
  await page.goto(wanted);
  await submitLogin(page, "viewer", "not the password");
  await expect(page.getByRole("alert")).toBeVisible();
  await submitLogin(page, "viewer");
  await expect(page).toHaveURL(wanted);
  await expect(filterBar(page)).toHaveValue("status:dead");
});

// Another port is the same site to a cookie, so the browser does send the session.
test("a form posted from another origin is refused", async ({ page, server, source, receiver }) => {
  const [id] = await server.report(failedOrders(source, 1, 0));
  await logIn(page, server, "operator");
  receiver.html = `<form method="post" action="${server.url}/actions/act_now">
    <input name="ids[]" value="${id}"> <button name="action" value="resolve">Send</button></form>`;
  await page.goto(receiver.url);
  const [response] = await Promise.all([page.waitForResponse(/act_now/), button(page, "Send").click()]);
  expect(response.status()).toBe(403);
  expect(await server.api(`/entries/${id}`)).toMatchObject({ status: "dead" });
});

const ENTRIES = ["Overview", "Entries", "Operations", "Sources"];
const SECTIONS = {
  viewer: [...ENTRIES, "Settings"],
  operator: [...ENTRIES, "Exports", "Settings"],
  staff: ["Exports", "Settings"],
  auditor: ["Exports", "Audit", "Settings"],
  admin: [...ENTRIES, "Exports", "Audit", "Settings"],
};

for (const [role, open] of Object.entries(SECTIONS)) {
  test(`the ${role} role is offered the sections it may open, and is refused the rest`, async ({ page, server }) => {
    await logIn(page, server, role);
    await expect(page.getByRole("navigation", { name: "Sections" }).getByRole("link")).toHaveText(open);
    // The overview is the front page, which leads each role to a section of its own.
    for (const section of SECTIONS.admin.slice(1)) {
      const response = await page.request.get(`${server.url}/${section.toLowerCase()}`);
      expect(response.status(), section).toBe(open.includes(section) ? 200 : 403);
    }
  });
}

test("an admin invites someone, changes their role and resets their password", async ({ page, browser, server }) => {
  const shown = () => page.locator("code.secret").innerText();
  const open = page.locator(":popover-open");
  await logIn(page, server, "admin");
  await link(page, "Settings").click();
  await button(page, "Invite…").click();
  await open.getByLabel("Name").fill(" Invited ");
  await button(page, "Invite").click();

  const theirs = await browser.newPage();
  const choosePassword = async () => {
    await theirs.goto(await shown());
    await theirs.getByLabel("Password").fill(PASSWORD);
    await button(theirs, "Save and log in").click();
  };
  await choosePassword();
  await expect(title(theirs)).toHaveText("Overview");

  await button(page, "Manage Invited").click();
  await open.getByLabel("viewer").uncheck();
  await open.getByLabel("auditor").check();
  await button(page, "Save roles").click();
  await expect(page.getByRole("status")).toHaveText("Invited is now: auditor.");
  await theirs.reload();
  await expect(title(theirs)).toHaveText("Audit");

  await button(page, "Manage Invited").click();
  await button(page, "Reset password").click();
  await shown();
  await theirs.reload();
  await expect(title(theirs)).toHaveText("Log in to Restante");
  await choosePassword();
  await expect(title(theirs)).toHaveText("Audit");
  await theirs.close();
});

test("a token made on Settings keeps to its sources, and stops when revoked", async ({ page, server, source }) => {
  await logIn(page, server, "admin");
  await link(page, "Settings").click();
  await button(page, "Create token…").click();
  await page.locator(":popover-open").getByLabel("Name").fill("from-settings");
  await page.getByLabel("Sources, if").fill(` ${source}, other,`);
  await page.getByLabel("Expires").selectOption("30d");
  await button(page, "Create token").click();
  const headers = { authorization: `Bearer ${await page.locator("code.secret").innerText()}` };
  const report = async (source: string) =>
    (await page.request.post(`${server.url}/api/v1/entries`, { headers, data: { source, payload: 1 } })).status();
  expect([await report(source), await report("third")]).toEqual([201, 403]);

  await button(page, "Revoke from-settings").click();
  await page.locator(":popover-open").getByLabel("End its access").check();
  await button(page, "Revoke").click();
  await expect(page.getByRole("status")).toContainText("no longer has access");
  expect(await report(source)).toBe(401);
});
