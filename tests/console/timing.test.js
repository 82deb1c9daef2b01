// Replies that come late, or out of order.

/** @import { Page, Route } from "playwright-core" */

import assert from "node:assert/strict";

import { press, signIn } from "./harness.js";
import { scenario } from "./scenario.js";

const TARGET = "https://example.com/page";

/**
 * Holds back the next request to `pattern`, and returns the function that lets it go on.
 * @param {Page} page @param {string} pattern
 */
async function hold(page, pattern) {
  /** @type {(route: Route) => void} */
  let caught = () => {};
  /** @type {Promise<Route>} */
  const held = new Promise((resolve) => (caught = resolve));
  await page.route(pattern, (route) => caught(route), { times: 1 });
  return async () => {
    const route = await held;
    await route.continue();
    await (await route.request().response())?.finished();
    // By the end of another round trip, the page has dealt with the reply.
    await page.evaluate(async () => void (await fetch("/-/healthy")));
  };
}

scenario("only the dialog last asked for opens", async (page, server) => {
  for (const alias of ["quick", "slow"]) await server.api("POST", "/links", { url: TARGET, alias });
  await signIn(page, server.key);
  let release = await hold(page, "**/links/slow?*");
  await press(page, "Edit");
  await page.getByRole("button", { name: "Edit" }).last().click();
  await page.getByRole("dialog").waitFor();
  await release();
  assert.match(String(await page.locator("dialog h2").allInnerTexts()), /^[^,]*quick$/);
  await press(page, "Cancel");

  release = await hold(page, "**/qr?*format=png");
  await press(page, "QR code");
  await page.getByRole("link", { name: "Keys" }).click();
  await page.locator(".records").waitFor();
  await release();
  assert.equal(await page.locator("dialog").count(), 0);
});

scenario("a refusal is shown even if its dialog has been closed", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "slow" });
  await signIn(page, server.key);
  await press(page, "Edit");
  await page.getByRole("dialog").getByLabel("Long URL").fill("no address");
  const release = await hold(page, "**/links/slow?*");
  await press(page, "Save");
  await page.keyboard.press("Escape");
  await page.locator("dialog").waitFor({ state: "detached" });
  await release();
  assert.match(await page.locator(".toast.bad").innerText(), /scheme/);
});

scenario("a view that has been left does not disturb the next", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "slow" });
  await signIn(page, server.key);
  let release = await hold(page, "**/links/slow?*");
  await page.locator(".links .name").click();
  await page.getByRole("link", { name: "All links" }).waitFor();
  await page.getByRole("link", { name: "Keys" }).click();
  await page.locator(".records").waitFor();
  await release();
  assert.equal(await page.title(), "Keys · Shorthop");

  await page.goBack();
  await press(page, "Delete");
  release = await hold(page, "**/links/slow?*");
  await press(page, "Delete");
  await page.goForward();
  await page.locator(".records").waitFor();
  await release();
  assert.equal(await page.locator("h1").innerText(), "Keys");
});

scenario("signing out clears the page before the server answers", async (page, server) => {
  await signIn(page, server.key);
  const release = await hold(page, "**/me");
  await press(page, "Sign out");
  assert.equal(await page.locator("#sections a, #account *, .filters").count(), 0);
  await release();
  await page.getByLabel("API key").waitFor();
});

scenario("a late refusal of the previous key does not sign out the next", async (page, server) => {
  const old = await server.api("POST", "/keys", { owner: "ann" });
  const release = await hold(page, "**/links?*");
  await signIn(page, old.key);
  await press(page, "Sign out");
  await server.api("DELETE", `/keys/${old.id}`);
  await signIn(page, server.key);
  await release();
  assert.equal(await page.evaluate(() => sessionStorage.length), 1);
});
