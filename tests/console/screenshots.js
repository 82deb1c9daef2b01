// Saves a picture of every view, wide and narrow, light and dark: node screenshots.js FOLDER
// The links are real. The statistics are made up, since a fresh server has no history to chart.

/** @import { Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import { join } from "node:path";

import { openConsole, press, signOn, startBrowser, startServerWithProvider, waitUntil } from "./harness.js";

const SCREENS = { wide: { width: 1200, height: 800 }, narrow: { width: 375, height: 740 } };
const DAY_MS = 86_400_000;
const RULES = [
  { if: { device: ["ios", "android"], language: ["de"] }, url: "https://apps.example/spring" },
  { split: [{ url: "https://www.example.com/a", weight: 3 }, { url: "https://www.example.com/b" }] },
];
const LINKS = [
  { alias: "webinar", title: "Winter webinar", clicks: 412, active: false },
  { alias: "board-pack", title: "Board papers", clicks: 9, password: "sample", tags: ["internal"] },
  { alias: "jobs", title: "Open positions", clicks: 1730, tags: ["hiring"] },
  { alias: "docs", title: "Product manual", clicks: 2954, forward_path: true },
  { alias: "spring", title: "Spring catalogue", clicks: 18_204, tags: ["print", "campaign"], rules: RULES },
];

/** @param {Server} server */
async function addSamples(server) {
  await server.api("PUT", "/domains/go.example.org", { root_url: "https://example.org/" });
  await server.api("POST", "/keys", { owner: "marketing", role: "writer", rate: 600, domains: ["go.example.org"] });
  const patterns = [
    { path: "/blog/:year/:slug", url: "https://www.example.org/posts/:slug", redirect_status: 301 },
    { regex: "^/p/(\\d+)$", if: { language: ["de"] }, url: "https://www.example.org/de/products/$1" },
    { path: "/retired/*", redirect_status: 410 },
  ];
  await server.api("PUT", "/domains/go.example.org/patterns", { patterns });
  await server.api("PUT", "/domains/go.example.org/files/.well-known/assetlinks.json", []);
  for (const [index, link] of LINKS.entries()) {
    const created_at = new Date(Date.now() - (200 - 37 * index) * DAY_MS).toISOString();
    const url = `https://www.example.com/${link.title.toLowerCase().replace(" ", "-")}?utm_source=short`;
    await server.api("POST", "/links", { ...link, url, created_at });
  }
  await server.api("PATCH", "/links/spring", { tags: ["print", "campaign", "2027"], redirect_status: 307 });
  await server.api("POST", "/links", { alias: "prize", url: "https://login.bank.example.phish.test/verify?account=1", owner: "visitor" });
  await fetch(`${server.url}/-/report`, { method: "POST", body: new URLSearchParams({ url: "prize", reason: "It asks for my bank's password." }) });
  for (const [alias, state] of Object.entries({ expired: { expires_at: "2020-01-01T00:00:00Z" }, blocked: { blocked: true } })) {
    await server.api("POST", "/links", { alias, url: "https://www.example.com/old" });
    await server.api("PATCH", `/links/${alias}`, state);
  }
  for (const path of ["/about.html", "/about.html", "/shop/2019/winter-sale/boots-and-shoes/index.php"]) await server.visit(path);
}

/** @param {boolean} allLinks */
function sampleStats(allLinks) {
  const series = Array.from({ length: 30 }, (_, day) => ({
    at: new Date(Date.now() - (29 - day) * DAY_MS).toISOString(),
    humans: Math.round((120 + 7 * day + ((day * 53) % 70)) * (day % 7 > 4 ? 0.55 : 1)),
    bots: 14 + ((day * 17) % 31),
  }));
  const humans = series.reduce((sum, point) => sum + point.humans, 0);
  const bots = series.reduce((sum, point) => sum + point.bots, 0);
  /** @param {number} rank @param {number} count */
  const share = (rank, count) => Math.round((2 * humans * (count - rank)) / (count * (count + 1)));
  /** @param {string} names */
  const ranked = (names) => names.split(",").map((name, rank, all) => ({ name, clicks: share(rank, all.length) }));
  const top = LINKS.toReversed().map(({ alias }, rank) => {
    return { code: alias, domain: "sho.example", short_url: `https://sho.example/${alias}`, clicks: share(rank, LINKS.length) };
  });
  return {
    ...{ clicks: humans + bots, humans, bots, series, top_links: allLinks ? top : undefined, top_links_exact: true },
    ...{ from: series[0].at, lists_from: new Date(Date.parse(series[0].at) - DAY_MS / 4).toISOString() },
    ...{ to: series[29].at, lists_to: series[29].at },
    targets: allLinks ? undefined : ranked("https://www.example.com/a,https://apps.example/spring,https://www.example.com/b"),
    referrers: ranked("news.example.net,mail.example.com,forum.example.org,blog.example.net,example.com,wiki.example.org"),
    countries: ranked("US,DE,JP,BR,IN,FR,SE,KE"),
    browsers: ranked("Chrome,Safari,Firefox,Edge"),
    systems: ranked("Android,iOS,Windows,macOS,Linux"),
    devices: ranked("mobile,desktop,tablet"),
  };
}

/** @param {Page} page @param {Server} server @param {(name: string) => Promise<void>} save */
async function tour(page, server, save) {
  /** @param {string} name @param {string} button */
  async function saveDialog(name, button) {
    await press(page, button);
    await page.getByRole("dialog").waitFor();
    await save(name);
    await page.keyboard.press("Escape");
  }
  /** @param {string} name @param {string} [link] */
  async function saveView(name, link = name) {
    await page.getByRole("link", { name: link }).first().click();
    await save(name.toLowerCase());
  }
  await save("visitor");
  await saveView("sign-in", "Sign in");
  await signOn(page, "ann");
  await page.locator(".links").waitFor();
  await save("links");
  await saveDialog("export", "Export");
  await press(page, "Import");
  await save("import");
  const buffer = Buffer.from("code,url\nautumn,https://www.example.com/autumn\njobs,https://www.example.com/careers\nshop,\n");
  await page.getByLabel("File", { exact: true }).setInputFiles({ name: "links.csv", mimeType: "text/csv", buffer });
  await press(page, "Check it");
  await page.getByText("Nothing has been imported yet").waitFor();
  await save("import-checked");
  await page.keyboard.press("Escape");
  await page.getByText("More filters").click();
  await page.getByLabel("Target’s host").fill("example.com");
  await saveDialog("bulk", "Change all");
  await page.getByLabel("Select all").check();
  await save("selection");
  await page.getByText("Options").click();
  await page.getByLabel("Long URL").fill("example.com/no-scheme");
  await press(page, "Shorten");
  await save("options");
  await page.route("**/stats?*", (route) => route.fulfill({ json: sampleStats(route.request().url().includes("v1/stats")) }));
  await saveView("link", "/spring");
  await saveDialog("edit", "Edit");
  await saveDialog("rule", "Edit rule");
  await saveDialog("qr", "QR code");
  await saveDialog("delete", "Delete");
  await saveView("Statistics");
  await saveView("Tags");
  await saveView("Misses");
  await saveView("Abuse");
  await press(page, "Block its host");
  await save("block-host");
  await press(page, "Count them");
  await page.getByText("1 link will be blocked").waitFor();
  await save("bulk-count");
  await page.keyboard.press("Escape");
  await saveView("Changes");
  await saveView("Keys");
  await saveDialog("new-key", "New key");
  await saveView("Domains");
  await page.getByRole("link", { name: "go.example.org" }).click();
  await page.getByLabel("Address", { exact: true }).fill("https://go.example.org/blog/2024/hello");
  await press(page, "Explain");
  await save("domain");
  await saveDialog("pattern", "Edit pattern");
  await saveDialog("file", "Add file");
  const pages = { home: "/", preview: "/-/preview/spring", report: "/-/report", expired: "/expired", "taken-down": "/blocked" };
  for (const [name, path] of Object.entries({ ...pages, "sign-on-failed": "/-/oidc/callback", password: "/board-pack" })) {
    await page.goto(server.url + path);
    if (name === "password") await page.getByLabel("Password").fill("wrong").then(() => press(page, "Continue"));
    await save(name);
  }
}

const folder = process.argv[2];
if (!folder) throw new Error("name a folder for the pictures");
const browser = await startBrowser();
const server = await startServerWithProvider(["--anonymous", "--base-url", "https://sho.example"]);
try {
  await addSamples(server);
  for (const [screen, viewport] of Object.entries(SCREENS)) {
    const { page } = await openConsole(browser, server, { viewport, isMobile: screen === "narrow" });
    await tour(page, server, async (name) => {
      await page.locator("h1").waitFor();
      await waitUntil("the view to load", async () => (await page.locator("[aria-busy]").count()) === 0);
      await page.mouse.move(0, 0);
      const fullPage = (await page.getByRole("dialog").count()) === 0;
      for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(folder, `${name}-${screen}-${colorScheme}.png`), fullPage });
      }
    });
  }
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
