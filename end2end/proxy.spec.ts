// The dashboard as the documentation sets it up: under a sub-path, behind nginx, over TLS.

import { execFileSync, spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import {
  button,
  download,
  filterBar,
  islandsStarted,
  link,
  logIn,
  requestPackage,
  rows,
  state,
  title,
} from "./fixtures/dashboard.ts";
import { failedOrders } from "./fixtures/orders.ts";
import { freePort } from "./fixtures/receiver.ts";
import { test } from "./fixtures/test.ts";

test.use({ ignoreHTTPSErrors: true });

async function startNginx(directory: string, port: number, upstream: number) {
  execFileSync("../scripts/make-certificates", [directory]);
  const documented = /```nginx\n(.*?)```/s.exec(await readFile("../docs/security.md", "utf8"))?.[1] ?? "";
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path t;`);
  await writeFile(
    `${directory}/nginx.conf`,
    // As root, nginx would look for the group `nobody`, which Debian lacks.
    `user root; daemon off; master_process off; pid nginx.pid; events {}
     http { access_log off; ${temporary.join(" ")} server {
       listen 127.0.0.1:${port} ssl; ssl_certificate server.pem; ssl_certificate_key server.key;
       ${documented.replace("7380", String(upstream))}
     } }`,
  );
  return spawn("nginx", ["-e", "stderr", "-c", "nginx.conf", "-p", directory], { stdio: "inherit" });
}

test("the whole dashboard works under a sub-path, behind nginx, over TLS", async ({
  page,
  context,
  serve,
  receiver,
}) => {
  const [port, upstream] = [await freePort(), await freePort()];
  const base = `https://127.0.0.1:${port}/dlq`;
  const config = `public_url = "${base}"\nserver.trusted_proxies = ["127.0.0.1"]\n${receiver.sourceConfig("orders")}`;
  const server = await serve(config, upstream);
  const nginx = await startNginx(server.directory, port, upstream);
  try {
    await server.addUser("admin", "admin");
    await server.report(failedOrders("orders", 2, 0));
    const faults: string[] = [];
    page.on("response", (response) => {
      if (!response.url().startsWith(base) || response.status() >= 400) faults.push(response.url());
    });
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));

    expect((await fetch(`http://127.0.0.1:${upstream}/readyz`)).status).toBe(200);
    await logIn(page, server, "admin");
    expect((await context.cookies()).map((cookie) => [cookie.secure, cookie.path]).sort()).toEqual([
      [true, "/dlq"],
      [true, "/dlq/actions"],
    ]);
    expect((await page.reload())?.headers()["strict-transport-security"]).toBe("max-age=31536000");
    await page.locator("a.open").click();
    await page.locator("table.entries a.open").first().click();
    await expect(title(page)).toContainText("Entry");

    await link(page, "Entries").click();
    await islandsStarted(page);
    await filterBar(page).fill("source:");
    await expect(page.getByRole("option")).toHaveText(["source:orders"]);
    await filterBar(page).press("Escape");
    await page.getByLabel("Select this page").check();
    await button(page, "Retry…").click();
    await button(page, "Retry 2 entries").click();
    await expect(state(page)).toHaveText("done");
    await expect(rows(page)).toHaveCount(2);

    await link(page, "Audit").click();
    await link(page, "Export all…").click();
    await requestPackage(page, "the yearly review");
    await expect(state(page)).toHaveText("READY");
    expect((await download(page)).sha256).toBe(await page.locator("#sha256").innerText());
    await button(page, "Make a link").click();
    await expect(page.getByRole("status")).toContainText(`${base}/download/`);

    for (const section of ["Overview", "Operations", "Sources", "Exports", "Settings"]) {
      await link(page, section).click();
      await expect(title(page)).toHaveText(section);
    }
    await button(page, "Log out").click();
    await expect(page).toHaveURL(`${base}/login`);
    expect(faults).toEqual([]);
  } finally {
    nginx.kill();
  }
});
