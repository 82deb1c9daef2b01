// Single sign-on, against a real provider.

/** @import { Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import assert from "node:assert/strict";

import { press, signIn, signOn } from "./harness.js";
import { scenario } from "./scenario.js";

const WITH_PROVIDER = /** @type {const} */ ({ provider: true });

/** @param {Server} server @param {string} name */
const fault = (server, name) => fetch(`${server.provider}/fault/${name}`, { method: "POST" });

/** @param {Page} page @param {Server} server @param {RegExp} cause */
async function assertRefused(page, server, cause) {
  assert.match(await page.getByRole("alert").innerText(), cause);
  await page.getByRole("link", { name: "Go to the console" }).click();
  await page.getByLabel("API key").waitFor();
  assert.deepEqual((await server.api("GET", "/sessions")).sessions, []);
}

/** Signs on, but stops the browser before the way back. Returns that address. @param {Page} page */
async function heldCallback(page) {
  await page.getByRole("link", { name: "Sign in with your account" }).click();
  await page.getByLabel("Person").waitFor();
  // These requests share the page's cookies.
  let url = new URL(`${page.url()}?person=ann`);
  while (url.pathname !== "/-/oidc/callback") {
    url = new URL((await page.request.get(url.href, { maxRedirects: 0 })).headers().location, url);
  }
  return url;
}

scenario(
  "a person comes back to the view they asked for, is named in changes, and signs out of every tab",
  async (page, server) => {
    await page.goto(`${server.url}/-/console#/changes`);
    await signOn(page, "ann");
    await page.getByRole("heading", { name: "Changes", exact: true }).waitFor();
    assert.equal(await page.evaluate(() => document.cookie.includes("shorthop") || localStorage.length > 0), false);
    await page.getByRole("link", { name: "Links" }).click();
    await page.getByLabel("Long URL").fill("https://example.com/");
    await press(page, "Shorten");
    await page.locator(".links .name").click();
    await page.getByRole("region", { name: "History" }).getByText("ann@corp.example").waitFor();

    const other = await page.context().newPage();
    await other.goto(page.url());
    await press(other, "Sign out");
    await page.getByLabel("API key").waitFor();
    assert.deepEqual((await server.api("GET", "/sessions")).sessions, []);
  },
  WITH_PROVIDER,
);

scenario(
  "an admin ends a session, and its holder is told",
  async (page, server) => {
    await signOn(page, "bob");
    await page.getByText("No links yet").waitFor();
    assert.deepEqual(await page.locator("#sections a").allInnerTexts(), ["Links", "Statistics"]);
    const admin = await /** @type {import("playwright-core").Browser} */ (page.context().browser()).newPage();
    await admin.goto(`${server.url}/-/console#/keys`);
    await signIn(admin, server.key);
    await admin.getByRole("row", { name: "bob@corp.example" }).getByRole("button", { name: "End" }).click();
    await press(admin, "End");
    await admin.getByText("Ended.").waitFor();
    await admin.close();
    await page.getByRole("link", { name: "Statistics" }).click();
    await page.getByText("Your session has ended").waitFor();
    await page.getByLabel("API key").waitFor();
  },
  WITH_PROVIDER,
);

scenario(
  "another site's page cannot use the session",
  async (page, server) => {
    await signOn(page, "ann");
    await page.getByText("No links yet").waitFor();
    // Another port is the same site, so the browser does send the cookie.
    await page.goto(`${server.provider}/jwks`);
    const posted = page.waitForResponse("**/api/v1/links");
    const body = JSON.stringify({ url: "https://example.com/" });
    await page.evaluate(([url, body]) => fetch(`${url}/api/v1/links`, { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {}), [server.url, body]);
    assert.equal((await posted).status(), 401);
    assert.deepEqual((await server.api("GET", "/links")).links, []);
  },
  WITH_PROVIDER,
);

scenario(
  "a wrong state is refused",
  async (page, server) => {
    const callback = await heldCallback(page);
    callback.searchParams.set("state", "another");
    await page.goto(callback.href);
    await assertRefused(page, server, /this browser/i);
  },
  WITH_PROVIDER,
);

scenario(
  "a code works once, even for someone who has kept the browser's cookies",
  async (page, server) => {
    const callback = await heldCallback(page);
    const cookies = await page.context().cookies();
    await page.goto(callback.href);
    await press(page, "Sign out");
    await page.getByLabel("API key").waitFor();
    await page.context().addCookies(cookies);
    await page.goto(callback.href);
    await assertRefused(page, server, /invalid_grant/);
  },
  WITH_PROVIDER,
);

scenario(
  "a genuine token for another client is refused",
  async (page, server) => {
    await fault(server, "foreign-audience");
    await signOn(page, "ann");
    await assertRefused(page, server, /audience/i);
  },
  WITH_PROVIDER,
);

scenario(
  "a person without a role is told so",
  async (page, server) => {
    await signOn(page, "eve");
    await assertRefused(page, server, /role/);
  },
  WITH_PROVIDER,
);

scenario(
  "while the provider is down a key still works, and sign-on comes back with it",
  async (page, server) => {
    await fault(server, "down");
    await page.getByRole("link", { name: "Sign in with your account" }).click();
    await assertRefused(page, server, /provider/);
    await signIn(page, server.key);
    await press(page, "Sign out");
    await fault(server, "none");
    await signOn(page, "ann");
    await page.getByText("No links yet").waitFor();
  },
  WITH_PROVIDER,
);
