// Times the list in a browser, from the user's last action to the rows: node measure.js LINKS
// Give it a release build, in SHORTHOP_BINARY.

/** @import { Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import { openConsole, signIn, startBrowser, startServer } from "./harness.js";

const ROUNDS = 7;
const BATCH_LINKS = 10_000;
const SMALL_LINKS = 100;

/** The oldest link is the only one with the word "needle", its tag, and its host. @param {Server} server @param {number} count */
async function fill(server, count) {
  await server.api("POST", "/links", { alias: "needle", url: "https://rare.example/", tags: ["rare"], clicks: 9 });
  for (let first = 1; first < count; first += BATCH_LINKS) {
    const links = Array.from({ length: Math.min(BATCH_LINKS, count - first) }, (_, offset) => ({
      url: `https://www.example.com/catalogue/item-${first + offset}?utm_source=newsletter&utm_medium=mail`,
      title: `Item ${first + offset}`,
      tags: [`week-${first % 52}`],
    }));
    await server.api("POST", "/batch", { links });
  }
}

/** @param {Page} page @param {() => Promise<unknown>} action @param {string} selector what it brings */
async function time(page, action, selector) {
  const start = performance.now();
  await action();
  await page.waitForFunction((it) => document.querySelector(it) && !document.querySelector("[aria-busy]"), selector);
  return performance.now() - start;
}

/** @param {Page} page @param {Server} server @returns {Promise<Record<string, number>>} */
async function round(page, server) {
  const needle = '.links li:first-child .name[href*="needle"]';
  const open = () => page.goto(`${server.url}/-/console`);
  /** @param {string} label @param {string} text @param {string} selector */
  async function filter(label, text, selector) {
    await time(page, open, ".links");
    await page.getByText("More filters").click();
    const field = page.getByLabel(label, { exact: true });
    await (label === "Order" ? field.selectOption(text) : field.fill(text));
    return time(page, () => page.evaluate(() => document.querySelector("[role=search]")?.dispatchEvent(new Event("submit"))), selector);
  }
  return {
    "Loading the console and its first page": await time(page, open, ".links"),
    "The next page": await time(page, () => page.getByRole("button", { name: "Older" }).dispatchEvent("click"), ".pager button:first-child:enabled"),
    "A search that finds only the oldest link": await filter("Search", "needle", needle),
    "The same by its target's host": await filter("Target’s host", "rare.example", needle),
    "The same by its tag": await filter("Tag", "rare", needle),
    "Most clicked first": await filter("Order", "clicks", needle),
  };
}

const sizes = [SMALL_LINKS, Number(process.argv[2])];
if (!(sizes[1] >= SMALL_LINKS)) throw new Error(`name a number of links, from ${SMALL_LINKS}`);
const browser = await startBrowser();
const servers = await Promise.all(sizes.map(() => startServer()));
try {
  const sides = [];
  for (const [index, server] of servers.entries()) {
    await fill(server, sizes[index]);
    const { page } = await openConsole(browser, server);
    await signIn(page, server.key);
    sides.push({ page, server, rounds: /** @type {Record<string, number>[]} */ ([]) });
  }
  for (let turn = 0; turn < ROUNDS; turn++) {
    for (const { page, server, rounds } of sides) rounds.push(await round(page, server));
  }
  console.log(`| Median, ms | ${sizes.map((size) => `${size.toLocaleString("en")} links`).join(" | ")} |\n|---|--:|--:|`);
  for (const name of Object.keys(sides[0].rounds[0])) {
    const medians = sides.map(({ rounds }) => rounds.map((it) => it[name]).sort((a, b) => a - b)[ROUNDS >> 1]);
    console.log(`| ${name} | ${medians.map(Math.round).join(" | ")} |`);
  }
} finally {
  await Promise.all([browser.close(), ...servers.map((server) => server.stop())]);
}
