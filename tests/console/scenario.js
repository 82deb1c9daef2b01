// A test with a server and a browser page of its own.

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { openConsole, startBrowser, startServer, startServerWithProvider, waitUntil } from "./harness.js";

/** @type {Browser} */
const browser = await startBrowser();
after(() => browser.close());

/**
 * @param {string} name
 * @param {(page: Page, server: Server) => Promise<void>} steps
 * @param {{flags?: string[], provider?: true, browser?: BrowserContextOptions}} [setting]
 */
export function scenario(name, steps, setting = {}) {
  void test(name, async (context) => {
    const server = await (setting.provider ? startServerWithProvider : startServer)(setting.flags);
    context.after(server.stop);
    const { page, faults } = await openConsole(browser, server, setting.browser);
    context.after(() => page.context().close());
    await steps(page, server);
    assert.deepEqual(faults, []);
  });
}

/** The API's message, shown at a field. @param {Page} page @param {string} name the API's name for the field */
export function errorAt(page, name) {
  return page.locator(`.field:has([name="${name}"][aria-invalid]) .error`).innerText();
}

/** Waits until the list shows just the links with these codes. @param {Page} page @param {string[]} codes */
export async function listShows(page, codes) {
  const shown = async () => (await page.locator(".links .name").allInnerTexts()).map((name) => name.replace(/^[^/]*\//, ""));
  await waitUntil(`the links ${codes.join()}`, async () => (await shown()).join() === codes.join());
}
