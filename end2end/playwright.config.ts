import { defineConfig } from "@playwright/test";

if (!process.env.RESTANTE) {
  throw new Error("Set RESTANTE to the path of a built `restante` binary, such as target/debug/restante.");
}

export default defineConfig({
  workers: 1,
  retries: 0,
  reporter: "list",
  forbidOnly: Boolean(process.env.CI),
  timeout: 90_000,
  expect: { timeout: 15_000 },
  use: {
    actionTimeout: 15_000,
    screenshot: "only-on-failure",
    launchOptions: {
      // Playwright's own Chromium, if this is unset.
      executablePath: process.env.CHROMIUM,
      args: ["--disable-background-networking", "--disable-component-update"],
    },
  },
});
