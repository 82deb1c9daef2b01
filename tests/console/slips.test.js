// Double clicks, pages that are out of date, and answers that get lost.

/** @import { Locator, Page } from "playwright-core" */

import assert from "node:assert/strict";

import { press, signIn, waitUntil } from "./harness.js";
import { scenario } from "./scenario.js";

const url = "https://example.com/";

/** Clicks twice on one spot, whatever is there the second time. @param {Page} page @param {Locator} control @param {() => Promise<unknown>} between */
async function clickTwice(page, control, between) {
  await control.scrollIntoViewIfNeeded();
  // The page's clock stands still, however long this machine takes.
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  const box = await control.boundingBox();
  assert.ok(box);
  await page.mouse.click(box.x + box.width / 2, box.y + box.height / 2);
  await between();
  await page.mouse.click(box.x + box.width / 2, box.y + box.height / 2);
  // By the end of a round trip or two, the page has sent whatever that click made it send.
  for (let trip = 0; trip < 3; trip++) await page.evaluate(async () => void (await fetch("/-/healthy")));
}

/** Lets the next change reach the server, and loses its answer. @param {Page} page @param {string} method */
async function loseAnswer(page, method) {
  let isLost = false;
  await page.route("**/api/v1/links**", async (route) => {
    if (isLost || route.request().method() !== method) return route.continue();
    isLost = true;
    await route.fetch();
    await route.abort();
  });
}

scenario("a double click deactivates once, and the notice names the link and can undo it", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "sale", redirect_status: 301 });
  await signIn(page, server.key);
  const activate = page.getByRole("button", { name: "Activate", exact: true });
  await clickTwice(page, page.getByRole("button", { name: "Deactivate" }), () => activate.elementHandle());
  assert.equal((await server.api("GET", "/links/sale")).active, false);
  assert.match(await page.locator(".toast").innerText(), /^Deactivated \S+\/sale\. Browsers that have followed it/);
  await press(page, "Undo");
  await waitUntil("the link to be live", async () => (await server.api("GET", "/links/sale")).active);
});

scenario("a second click on Older does not press what has moved there", async (page, server) => {
  await server.api("POST", "/batch", { links: Array.from({ length: 40 }, (_, n) => ({ url, alias: `l${n}` })) });
  await signIn(page, server.key);
  const older = page.getByRole("button", { name: "Older" });
  await older.scrollIntoViewIfNeeded();
  const box = await older.boundingBox();
  assert.ok(box);
  // Wherever the browser leaves the page, this puts a link's button under the pointer.
  const moveUnderPointer = async () => {
    await page.getByText("Page 2").elementHandle();
    await page.getByRole("button", { name: "Deactivate" }).first().evaluate((button, { x, y, width, height }) => {
      Object.assign(button.style, { position: "fixed", left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`, zIndex: "9" });
    }, box);
  };
  await clickTwice(page, older, moveUnderPointer);
  assert.deepEqual((await server.api("GET", "/links?state=inactive")).links, []);
  await page.clock.fastForward(600);
  await page.mouse.click(box.x + box.width / 2, box.y + box.height / 2);
  await page.getByText(/^Deactivated /).waitFor();
});

scenario("an old row neither deletes a newer link of its alias nor outlasts its own", async (page, server) => {
  for (const alias of ["gone", "sale"]) await server.api("POST", "/links", { url, alias });
  await signIn(page, server.key);
  await page.locator(".links li").last().waitFor();
  await server.api("DELETE", "/links/sale");
  await server.api("POST", "/links", { url: `${url}newer`, alias: "sale" });
  await press(page, "Delete");
  await press(page, "Delete");
  await page.getByText(/sale has been changed by someone else/).waitFor();
  await page.getByText(`${url}newer`).waitFor();
  assert.equal((await server.visit("/sale")).status, 302);

  await server.api("DELETE", "/links/gone");
  await page.getByRole("button", { name: "Deactivate" }).last().click();
  await page.getByText(/gone has been deleted by someone else/).waitFor();
  await waitUntil("the row to go", async () => (await page.locator(".links li").count()) === 1);
});

scenario("trying again after a lost answer makes one link, and saves an edit", async (page, server) => {
  await signIn(page, server.key);
  await loseAnswer(page, "POST");
  await page.getByLabel("Long URL").fill(url);
  await press(page, "Shorten");
  await page.getByText("The server cannot be reached.").waitFor();
  await page.getByLabel("Long URL").press("Enter");
  await page.locator(".links li").waitFor();
  assert.equal((await server.api("GET", "/links")).links.length, 1);

  await loseAnswer(page, "PATCH");
  await press(page, "Edit");
  await page.getByRole("dialog").getByLabel("Expires").fill("2020-01-01T00:00");
  await press(page, "Save");
  await page.getByText("The server cannot be reached.").waitFor();
  await page.getByRole("dialog").getByLabel("Title").press("Enter");
  await page.getByText(/^Saved .*, but it does not redirect: it is expired\./).waitFor();
});

scenario("a change that hangs times out, and a URL typed during a slow one stays", async (page, server) => {
  await signIn(page, server.key);
  await page.clock.install();
  await page.route("**/api/v1/links", () => {}, { times: 1 });
  await page.getByLabel("Long URL").fill(url);
  await Promise.all([page.waitForRequest("**/api/v1/links"), press(page, "Shorten")]);
  await page.clock.fastForward(31_000);
  await page.getByText("The server did not answer in time.").waitFor();

  const typeMeanwhile = () => page.getByLabel("Long URL").fill(`${url}next`);
  await page.route("**/api/v1/links", (route) => typeMeanwhile().then(() => route.continue()), { times: 1 });
  await page.getByLabel("Long URL").press("Enter");
  await page.locator(".result").waitFor();
  assert.equal(await page.getByLabel("Long URL").inputValue(), `${url}next`);
});

scenario("Try again mends the whole of a link's page", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "sale" });
  await signIn(page, server.key);
  await page.locator(".links .name").waitFor();
  await page.route("**/api/v1/links/sale**", (route) => route.abort());
  await page.locator(".links .name").click();
  await waitUntil("both parts to fail", async () => (await page.locator(".state[role=alert]").count()) === 2);
  await page.unrouteAll();
  await press(page, "Try again");
  await page.getByText("No clicks in this span").waitFor();
});

scenario("a blank list of domains means all, and revoking the last admin key warns", async (page, server) => {
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Keys" }).click();
  await press(page, "Revoke");
  await page.getByText("It is the last admin key").waitFor();
  await press(page, "Cancel");
  await press(page, "New key");
  await page.getByRole("dialog").getByLabel("Owner").fill("shop");
  await page.getByRole("dialog").getByLabel("Domains").fill(" ");
  await press(page, "Make key");
  await page.getByText("Your new key").waitFor();
  assert.equal((await server.api("GET", "/keys")).keys.at(-1).domains, null);
});
