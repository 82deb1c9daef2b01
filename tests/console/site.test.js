// Rules, patterns and files, and the box that explains an address.

/** @import { Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import assert from "node:assert/strict";

import { press, signIn, waitUntil } from "./harness.js";
import { errorAt, scenario } from "./scenario.js";

const TARGET = "https://example.com/page";
const IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Version/17.5 Mobile/15E148 Safari/604.1";

/** @param {Page} page @param {string} label */
const field = (page, label) => page.getByRole("dialog").getByLabel(label, { exact: true });

/** @param {Page} page @param {string} group @param {string} name */
const pressIn = (page, group, name) => page.getByRole("group", { name: group, exact: true }).getByRole("button", { name }).click();

/** Submits the dialog, and waits until the page shows the result. @param {Page} page @param {string} verb */
async function finish(page, verb) {
  await press(page, verb);
  await page.locator("dialog, .loader[aria-busy]").first().waitFor({ state: "detached" });
}

/** Returns the domain's path in the API. @param {Page} page @param {Server} server @param {unknown[]} [patterns] */
async function openDomain(page, server, patterns = [], key = server.key) {
  const [{ host }] = (await server.api("GET", "/domains")).domains;
  const path = `/domains/${encodeURIComponent(host)}`;
  await server.api("PUT", `${path}/patterns`, { patterns });
  await signIn(page, key);
  await page.getByRole("link", { name: "Domains" }).click();
  await page.getByRole("link", { name: host }).click();
  await page.getByRole("heading", { name: "Patterns" }).waitFor();
  return path;
}

/** @param {Page} page @param {Server} server @param {object} [link] */
async function openLink(page, server, link) {
  await server.api("POST", "/links", { url: TARGET, alias: "app", ...link });
  await signIn(page, server.key);
  await page.goto(`${server.url}/-/console#/link?code=app`);
}

scenario("rules are added, reordered, explained and removed", async (page, server) => {
  await openLink(page, server);
  await press(page, "Add rule");
  await field(page, "Leads to").fill("https://example.com/a 3\n\nhttps://example.com/b");
  await finish(page, "Add");
  await page.getByText("75% https://example.com/a").waitFor();

  await press(page, "Add rule");
  await field(page, "Leads to").fill("https://apps.example/ios");
  await field(page, "Devices").fill("iphone");
  await press(page, "Add");
  assert.match(await page.locator("dialog .notice").innerText(), /rule 2: device: "iphone" is not one of ios/);
  await field(page, "Devices").fill("ios");
  await finish(page, "Add");
  await pressIn(page, "rule 2", "Move up");
  await page.getByText("1. Device ios").waitFor();
  assert.equal((await server.visit("/app", { "User-Agent": IPHONE })).headers.get("Location"), "https://apps.example/ios");

  await page.getByText("The visitor", { exact: true }).click();
  await page.getByLabel("User agent").fill(IPHONE);
  await press(page, "Explain");
  assert.match(await page.locator(".explanation").innerText(), /302 https:\/\/apps.example\/ios\s+Rule 1 of a link answers/);

  await pressIn(page, "rule 1", "Remove rule");
  await finish(page, "Remove");
  const split = [
    { url: "https://example.com/a", weight: 3 },
    { url: "https://example.com/b", weight: 1 },
  ];
  assert.deepEqual((await server.api("GET", "/links/app")).rules, [{ split }]);
});

scenario("editing a rule keeps what was not touched, and never undoes another's edit", async (page, server) => {
  const conditions = { query: { " odd ": "a=b", ref: true }, after: "2020-01-01T00:00:59Z" };
  await openLink(page, server, { rules: [{ if: { ...conditions, language: ["de"] }, url: TARGET }] });
  await press(page, "Edit rule");
  await field(page, "Languages").fill("");
  await finish(page, "Save");
  assert.deepEqual((await server.api("GET", "/links/app")).rules, [{ if: conditions, url: TARGET }]);

  await press(page, "Edit rule");
  const theirs = [{ url: "https://example.com/theirs" }];
  await server.api("PATCH", "/links/app", { rules: theirs });
  await press(page, "Save");
  assert.match(await page.locator("dialog .notice").innerText(), /Someone else/);
  assert.deepEqual((await server.api("GET", "/links/app")).rules, theirs);
});

scenario("a link that is gone needs no URL, and one in the trash is restored", async (page, server) => {
  await signIn(page, server.key);
  await page.getByText("Options").click();
  await page.getByLabel("Custom ending").fill("old.php?id=1");
  await page.getByLabel("The ending has a query to match").check();
  await page.getByLabel("Redirect").selectOption("410");
  await press(page, "Shorten");
  await page.locator(".links li").getByText("410 Gone").waitFor();
  assert.equal((await server.visit("/old.php?id=1")).status, 410);

  await page.locator(".links .name").click();
  await page.getByRole("heading", { name: "old.php?id=1" }).waitFor();
  await server.api("DELETE", `/links/${encodeURIComponent("old.php?id=1")}?trash=true`);
  await page.reload();
  await page.getByText("In the trash", { exact: true }).waitFor();
  await press(page, "Restore");
  await page.getByText("Live", { exact: true }).waitFor();
});

scenario("patterns are added, counted, explained and edited", async (page, server) => {
  const path = await openDomain(page, server, [{ path: "/*", url: "https://www.example.com/:splat", sync: "site" }]);
  await press(page, "Add pattern");
  await field(page, "Matches").fill("^/p/(\\d+$");
  await field(page, "Written as").selectOption("regex");
  await field(page, "Leads to").fill("https://example.com/<b>/$1");
  await field(page, "Position").fill("1");
  await press(page, "Add");
  assert.match(await page.locator("dialog .notice").innerText(), /unclosed group/);
  await field(page, "Matches").fill("^/p/(\\d+)$");
  await finish(page, "Add");
  assert.equal((await server.visit("/p/12")).headers.get("Location"), "https://example.com/<b>/12");

  await page.getByLabel("Address", { exact: true }).fill("/a/b");
  await press(page, "Explain");
  assert.match(await page.locator(".explanation").innerText(), /302 https:\/\/www.example.com\/a\/b\s+Pattern 2 answers/);

  await waitUntil("the hit", async () => (await server.api("GET", `${path}/patterns`)).patterns[0].hits === 1);
  await pressIn(page, "pattern 2", "Edit pattern");
  await field(page, "Redirect").selectOption("308");
  await finish(page, "Save");
  assert.deepEqual(await page.locator('[data-label="Hits"]').allInnerTexts(), ["1", "0"]);
  const [, edited] = (await server.api("GET", `${path}/patterns`)).patterns;
  assert.deepEqual([edited.path, edited.redirect_status, edited.sync], ["/*", 308, "site"]);
});

scenario("an auditor searches a long list of patterns, and changes nothing", async (page, server) => {
  const patterns = Array.from({ length: 250 }, (_, at) => ({ path: `/old-${at}/*`, url: TARGET }));
  await openDomain(page, server, patterns, (await server.api("POST", "/keys", { owner: "ann", role: "auditor" })).key);
  await press(page, "Show more");
  await page.getByText("200 of 250").waitFor();
  await page.getByLabel("Search patterns").fill("OLD-249");
  assert.match(await page.locator("tbody").innerText(), /^250\.\s+\/old-249\/\*/);
  await page.getByRole("heading", { name: "Files" }).waitFor();
  assert.deepEqual(await page.locator("main button").allInnerTexts(), ["Explain"]);
});

scenario("files are typed, uploaded, edited and removed", async (page, server) => {
  await openDomain(page, server);
  const association = ".well-known/apple-app-site-association";
  await press(page, "Add file");
  await field(page, "Path").fill("..");
  await press(page, "Add");
  assert.match(await errorAt(page, "path"), /names no file/);
  await field(page, "Path").fill(`/${association}`);
  await field(page, "Content").fill("{");
  await press(page, "Add");
  assert.match(await page.locator("dialog .notice").innerText(), /not valid JSON/);
  await field(page, "Content").fill("{}");
  await finish(page, "Add");

  await pressIn(page, association, "Edit file");
  assert.equal(await field(page, "Content").inputValue(), "{}");
  await field(page, "Content").fill('{"applinks": {}}');
  await finish(page, "Save");
  const served = await server.visit(`/${association}`);
  assert.deepEqual([served.headers.get("Content-Type"), await served.json()], ["application/json", { applinks: {} }]);

  const buffer = Buffer.from([0, 0, 1, 0, 255, 254]);
  await press(page, "Add file");
  await field(page, "Path").fill("favicon.ico");
  await field(page, "Or upload").setInputFiles({ name: "icon.ico", mimeType: "image/x-icon", buffer });
  await finish(page, "Add");
  assert.deepEqual(Buffer.from(await (await server.visit("/favicon.ico")).arrayBuffer()), buffer);

  await pressIn(page, association, "Remove file");
  await finish(page, "Remove");
  assert.equal((await server.visit(`/${association}`)).status, 404);
});

scenario("a domain's form replaces neither a domain nor another's edit", async (page, server) => {
  await server.api("PUT", "/domains/go.example", { root_url: TARGET });
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Domains" }).click();
  await press(page, "Add domain");
  await field(page, "Domain").fill("GO.example");
  await press(page, "Add");
  assert.match(await errorAt(page, "host"), /already here/);
  await press(page, "Cancel");

  await page.getByRole("row", { name: "go.example" }).getByRole("button", { name: "Edit" }).click();
  await field(page, "Cache for").fill("60");
  await server.api("PATCH", "/domains/go.example", { cache_seconds: 5 });
  await press(page, "Save");
  assert.match(await page.locator("dialog .notice").innerText(), /changed/);
  const { root_url, cache_seconds } = await server.api("GET", "/domains/go.example");
  assert.deepEqual([root_url, cache_seconds], [TARGET, 5]);
});
