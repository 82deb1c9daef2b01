// Making, finding, changing and deleting links in the console.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";

import { press, signIn, waitUntil } from "./harness.js";
import { errorAt, scenario } from "./scenario.js";

const TARGET = "https://example.com/page";

/** Serves a page for a link to lead to, for as long as `page` is open. @param {Page} page */
async function startLandingPage(page) {
  const site = createServer((_, reply) => reply.end("Landed")).listen(0, "127.0.0.1");
  page.on("close", () => site.close().closeAllConnections());
  await once(site, "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}/landing`;
}

/** Waits until the list shows just these codes. @param {Page} page @param {string[]} codes */
function listShows(page, codes) {
  return waitUntil(`the list to show ${codes}`, async () => {
    const names = await page.locator(".links .name").allInnerTexts();
    return String(names.map((name) => name.slice(name.indexOf("/") + 1))) === String(codes);
  });
}

/** Refreshes the statistics until they hold this many clicks. @param {Page} page @param {number} clicks */
function statsShow(page, clicks) {
  return waitUntil(`${clicks} clicks in the statistics`, async () => {
    await press(page, "Refresh");
    await page.locator(".stats .loader:not([aria-busy])").waitFor();
    return String(await page.locator(".totals .all dd").allInnerTexts()) === String(clicks);
  });
}

scenario(
  "a link is made, copied, followed, charted, edited, found and deleted",
  async (page, server) => {
    await server.api("POST", "/links", { url: TARGET, alias: "other" });
    await signIn(page, server.key);
    const landing = await startLandingPage(page);
    await page.getByLabel("Long URL").fill(landing);
    await press(page, "Shorten");
    const shortUrl = await page.locator(".result a").innerText();
    const code = shortUrl.slice(server.url.length + 1);
    await press(page, "Copy");
    await page.getByText("Copied.").waitFor();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), shortUrl);

    const [visitor] = await Promise.all([page.context().waitForEvent("page"), page.locator(".result a").click()]);
    await visitor.waitForURL(landing);
    await visitor.close();
    await server.visit(`/${code}`, { "User-Agent": "Googlebot/2.1" });

    await page.locator(".links .name", { hasText: code }).click();
    await statsShow(page, 2);
    assert.deepEqual(await page.locator(".totals dd").allInnerTexts(), ["2", "1", "1"]);
    await page.locator(".facts div", { hasText: "Clicks ever" }).getByText("2").waitFor();
    for (const kind of ["humans", "bots"]) assert.ok(await page.locator(`.plot .bar.${kind}`).isVisible());
    await page.locator(".plot").press("Home");
    assert.match(await page.locator("figcaption").innerText(), /: 0 by people, 0 by bots$/);
    assert.match(await page.getByRole("region", { name: "Browsers" }).innerText(), /Firefox\s+1/);
    // A day in Kathmandu starts at 18:15 UTC.
    const starts = await page.locator(".column").evaluateAll((all) => all.map((one) => String(one.dataset.at)));
    assert.equal(starts.length, 30);
    for (const at of starts) assert.match(new Date(at).toISOString(), /T18:15/);

    await press(page, "Edit");
    await page.getByRole("dialog").getByLabel("Long URL").fill(`${TARGET}/new`);
    await page.getByLabel("Title").fill("Quarterly report");
    await page.getByLabel("Expires").fill("2099-01-01T12:00");
    await press(page, "Save");
    await page.getByText("Quarterly report", { exact: true }).waitFor();
    assert.equal((await server.visit(`/${code}`)).headers.get("Location"), `${TARGET}/new`);
    assert.equal((await server.api("GET", `/links/${code}`)).expires_at, "2099-01-01T06:15:00Z");

    await page.getByRole("link", { name: "All links" }).click();
    await page.getByLabel("Search").fill("QUARTERLY");
    await listShows(page, [code]);
    await press(page, "Deactivate");
    await page.locator(".links").getByText("Inactive").waitFor();
    assert.equal((await server.visit(`/${code}`)).status, 404);

    await press(page, "Delete");
    await press(page, "Cancel");
    await server.api("GET", `/links/${code}`);
    await press(page, "Delete");
    await press(page, "Delete");
    await page.getByText("No links match").waitFor();
    assert.equal((await server.api("GET", "/links")).links.length, 1);
  },
  { browser: { timezoneId: "Asia/Kathmandu", permissions: ["clipboard-read", "clipboard-write"] } },
);

scenario("markup in a link's fields stays text in every view", async (page, server) => {
  const markup = `"><img id=made src=x onerror=alert(1)>`;
  const url = `${TARGET}?q="><img/id=made>`;
  await signIn(page, (await server.api("POST", "/keys", { owner: markup, role: "admin" })).key);
  await page.getByText("Options").click();
  for (const label of ["Custom ending", "Title", "Tags"]) await page.getByLabel(label).fill(markup);
  await page.getByLabel("Long URL").fill(url);
  await press(page, "Shorten");
  /** @param {string} selector @param {string} text */
  async function showsAsText(selector, text) {
    await page.locator(selector, { hasText: text }).first().waitFor();
    assert.equal(await page.locator("#made").count(), 0);
  }
  for (const selector of [".who", ".links .name", ".target", ".tag"]) await showsAsText(selector, markup);
  await showsAsText(".target", url);
  await server.visit(`/${encodeURIComponent(markup)}`, { Referer: `https://news.example/${markup}` });

  await page.locator(".links .name").click();
  await showsAsText("h1", markup);
  await showsAsText(".facts a", url);
  await statsShow(page, 1);
  await showsAsText(".ranking", "news.example");
  await press(page, "Edit");
  await showsAsText("dialog h2", markup);
  assert.equal(await page.getByLabel("Title").inputValue(), markup);
  await press(page, "Cancel");

  // The server keeps only a referrer's host, so markup is put into its answer here.
  await page.route("**/api/v1/stats?*", async (route) => {
    const stats = await (await route.fetch()).json();
    await route.fulfill({ json: { ...stats, referrers: [{ name: markup, clicks: 1 }] } });
  });
  await page.getByRole("link", { name: "Statistics" }).click();
  await showsAsText('[aria-label="Top links"]', markup);
  await showsAsText('[aria-label="Referrers"]', markup);
  await page.getByRole("link", { name: "Keys" }).click();
  await showsAsText(".records", markup);
});

scenario(
  "copying works without HTTPS, where browsers withhold their clipboard API",
  async (page, server) => {
    const link = await server.api("POST", "/links", { url: TARGET });
    await signIn(page, server.key);
    await page.evaluate(() => Object.defineProperty(window, "isSecureContext", { value: false }));
    await press(page, "Copy");
    await page.getByText("Copied.").waitFor();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), link.short_url);
  },
  { browser: { permissions: ["clipboard-read"] } },
);

scenario("an edit that lost a race says so and saves nothing", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "raced" });
  await signIn(page, server.key);
  await press(page, "Edit");
  const title = page.getByRole("dialog").getByLabel("Title");
  await title.fill("Mine");
  await server.api("PATCH", "/links/raced", { title: "Theirs" });
  await press(page, "Save");
  await page.getByText("Someone else changed this link").waitFor();
  assert.equal((await server.api("GET", "/links/raced")).title, "Theirs");
  assert.equal(await title.inputValue(), "Mine");
  await press(page, "Load their version");
  await page.getByText("Theirs: Theirs").waitFor();
  assert.equal(await page.locator("dialog[open]").getByLabel("Title").inputValue(), "Mine");
});

scenario("an edit keeps the fields that it does not touch, and can clear others", async (page, server) => {
  const kept = { tags: ["a, b"], expires_at: "2099-01-01T00:00:59Z", redirect_status: 308 };
  await server.api("POST", "/links", { url: TARGET, alias: "k", title: "Old", password: "secret", ...kept });
  await signIn(page, server.key);
  await press(page, "Edit");
  await page.getByRole("dialog").getByLabel("Title").fill("");
  await page.getByLabel("Remove the password").check();
  await press(page, "Save");
  await page.getByText(/^Saved /).waitFor();
  const link = await server.api("GET", "/links/k");
  assert.deepEqual(link, { ...link, ...kept, title: null, has_password: false });
});

scenario("a new password wins over removing the old one", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "k", password: "old" });
  await signIn(page, server.key);
  await press(page, "Edit");
  await page.getByLabel("Remove the password").check();
  await page.getByRole("dialog").getByLabel("Password", { exact: true }).fill("new");
  await press(page, "Save");
  await page.getByText(/^Saved /).waitFor();
  assert.equal((await server.api("GET", "/links/k")).has_password, true);
});

scenario(
  "with --analytics off the statistics say so, and are no error",
  async (page, server) => {
    await signIn(page, server.key);
    await page.getByRole("link", { name: "Statistics" }).click();
    await page.getByText("Statistics are off").waitFor();
  },
  { flags: ["--analytics", "off"] },
);

scenario("the API's messages appear at their field, even a folded one", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "taken" });
  await signIn(page, server.key);
  await page.getByLabel("Long URL").fill("ftp://example.com/");
  await press(page, "Shorten");
  assert.match(await errorAt(page, "url"), /scheme/);
  await page.getByLabel("Long URL").fill(TARGET);
  await page.getByText("Options").click();
  await page.getByLabel("Custom ending").fill("taken");
  await page.getByText("Options").click();
  await press(page, "Shorten");
  assert.match(await errorAt(page, "alias"), /taken/);
  assert.equal(await page.locator(".error:visible").count(), 1);
});

scenario("the list pages, filters, and keeps its place", async (page, server) => {
  await server.api("PUT", "/domains/go.example", {});
  await server.api("POST", "/links", { url: TARGET, alias: "far", domain: "go.example" });
  const links = Array.from({ length: 21 }, (_, n) => ({ url: TARGET, alias: `n${n}`, tags: [`t${n % 10}`] }));
  await server.api("POST", "/batch", { links });
  await signIn(page, server.key);
  await press(page, "Older");
  await listShows(page, ["n0", "far"]);
  await page.locator(".links .name").last().click();
  await page.getByRole("heading", { name: "/far" }).waitFor();
  await page.goBack();
  await listShows(page, ["n0", "far"]);
  await page.getByRole("link", { name: "t0" }).click();
  await listShows(page, ["n20", "n10", "n0"]);
  await page.reload();
  await listShows(page, ["n20", "n10", "n0"]);
  await page.getByLabel("Tag", { exact: true }).fill("");
  await page.getByRole("search").getByLabel("Domain").selectOption("go.example");
  await listShows(page, ["far"]);
});

scenario("the keyboard stays on the pager, and the Links tab returns to the first page", async (page, server) => {
  const links = Array.from({ length: 41 }, (_, n) => ({ url: TARGET, alias: `n${n}`, tags: n === 10 ? ["a", "b"] : [] }));
  await server.api("POST", "/batch", { links });
  await signIn(page, server.key);
  await page.getByRole("button", { name: "Older" }).press("Enter");
  await page.getByText("Page 2").waitFor();
  assert.equal(await page.locator(":focus").innerText(), "Older");
  await page.getByRole("link", { name: "Links" }).click();
  await page.getByText("Page 1").waitFor();
});

scenario("a pasted short URL finds its link", async (page, server) => {
  const link = await server.api("POST", "/links", { url: TARGET, alias: "menü" });
  await server.api("POST", "/links", { url: `${TARGET}/other`, alias: "other" });
  await signIn(page, server.key);
  await page.getByLabel("Search").fill(link.short_url);
  await listShows(page, ["menü"]);
  await page.getByLabel("Search").fill(`${TARGET}/other`);
  await listShows(page, ["other"]);
});

scenario("the QR code on the screen and the downloads read back as the short URL", async (page, server) => {
  const link = await server.api("POST", "/links", { url: TARGET, alias: "menü" });
  await signIn(page, server.key);
  await press(page, "QR code");
  const [shown, saved] = ["shown.png", "saved.png"].map((name) => join(server.folder, name));
  await page.getByRole("img", { name: "QR code for" }).screenshot({ path: shown });
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "PNG" }).click()]);
  await download.saveAs(saved);
  for (const file of [shown, saved]) {
    const read = execFileSync("zbarimg", ["--quiet", "--raw", "--nodbus", file], { encoding: "utf8" });
    assert.equal(read.trim(), link.short_url);
  }
});

scenario("a link is made and deleted by keyboard alone", async (page, server) => {
  /** @param {string} name */
  async function tabTo(name) {
    const wanted = page.getByLabel(name, { exact: true }).or(page.getByRole("button", { name, exact: true }));
    const focused = wanted.and(page.locator(":focus"));
    for (let presses = 0; presses < 40 && (await focused.count()) === 0; presses++) await page.keyboard.press("Tab");
    assert.equal(await focused.count(), 1, `Tab never reaches ${name}`);
  }
  await page.getByLabel("API key").waitFor();
  await page.keyboard.type(`${server.key}\n`);
  await page.getByText("No links yet").waitFor();
  await tabTo("Long URL");
  await page.keyboard.type(`${TARGET}\n`);
  await page.locator(".links li").waitFor();
  for (const next of [page.getByRole("dialog"), page.getByText("No links yet")]) {
    await tabTo("Delete");
    await page.keyboard.press("Enter");
    await next.waitFor();
  }
});

scenario(
  "no view is wider than a phone or a tablet",
  async (page, server) => {
    const long = "w".repeat(60);
    const rule = { if: { query: { [long]: long } }, url: `${TARGET}/${long}` };
    await server.api("POST", "/links", { url: `${TARGET}/${long}`, alias: long, title: long, tags: [long], rules: [rule] });
    await server.api("PUT", `/domains/${long}.example`, { root_url: `${TARGET}/${long}` });
    await server.api("PUT", `/domains/${long}.example/patterns`, { patterns: [{ path: `/${long}`, sync: long, ...rule }] });
    await server.api("PUT", `/domains/${long}.example/files/.well-known/${long}`, {});
    await signIn(page, (await server.api("POST", "/keys", { owner: long, role: "admin" })).key);
    for (const view of ["/", `/link?code=${long}`, "/stats", "/tags", "/misses", "/keys", "/domains", `/domain?host=${long}.example`]) {
      await page.goto(`${server.url}/-/console#${view}`);
      await page.locator("h1").waitFor();
      await waitUntil("the view to load", async () => (await page.locator("[aria-busy]").count()) === 0);
      for (const width of [340, 740, 930]) {
        await page.setViewportSize({ width, height: 700 });
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `${view} at ${width}`);
      }
    }
  },
  { browser: { viewport: { width: 340, height: 700 } } },
);
