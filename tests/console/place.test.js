// Keeping the viewer's place and typing, and finding a link.

import assert from "node:assert/strict";

import { press, signIn, waitUntil } from "./harness.js";
import { scenario } from "./scenario.js";

const url = "https://example.com/";

scenario("All links, Back, a reload and a delete all return to the same place in the list", async (page, server) => {
  await server.api("POST", "/batch", { links: Array.from({ length: 60 }, (_, n) => ({ url, alias: `l${n}`, tags: ["t"] })) });
  await signIn(page, server.key);
  await page.getByLabel("Tag", { exact: true }).fill("t");
  await page.waitForURL(/tag=t/);
  await press(page, "Older");
  await page.getByText("Page 2").waitFor();
  async function openLast() {
    await page.locator(".links .name").last().click();
    await page.locator(".facts").waitFor();
  }
  const returns = [
    () => openLast().then(() => page.getByRole("link", { name: "All links" }).click()),
    () => openLast().then(() => page.goBack()),
    () => page.reload(),
    () => openLast().then(() => press(page, "Delete")).then(() => press(page, "Delete")),
  ];
  for (const leaveAndReturn of returns) {
    await leaveAndReturn();
    await page.getByText("Page 2").waitFor();
    assert.ok(page.url().endsWith("#/?tag=t"));
    await waitUntil("the scroll", () => page.evaluate(() => window.scrollY > 500));
  }
});

scenario("a half-filled form outlasts a click on a tag, and the result goes with its link", async (page, server) => {
  await server.api("POST", "/links", { url, tags: ["spring"] });
  await signIn(page, server.key);
  await page.getByLabel("Long URL").fill(`${url}half`);
  await page.getByRole("link", { name: "spring" }).click();
  await page.waitForURL(/tag=spring/);
  await page.getByRole("link", { name: "Links", exact: true }).click();
  await page.waitForURL(/#\/$/);
  await press(page, "Shorten");
  await page.locator(".links").getByText(`${url}half`).waitFor();
  await press(page, "Delete");
  await press(page, "Delete");
  await page.locator(".result").waitFor({ state: "detached" });
});

scenario("their version is loaded under what was typed, and a tag keeps its comma", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "sale", tags: ["Smith, John"] });
  await signIn(page, server.key);
  await press(page, "Edit");
  const tags = page.getByRole("dialog").getByLabel("Tags");
  await tags.fill(`${await tags.inputValue()}, more`);
  await server.api("PATCH", "/links/sale", { title: "Theirs" });
  await press(page, "Save");
  await press(page, "Load their version");
  await waitUntil("their title", async () => (await page.locator("dialog[open]").getByLabel("Title").inputValue()) === "Theirs");
  await page.locator("dialog[open]").getByLabel("Title").press("Enter");
  await page.getByText(/^Saved /).waitFor();
  const link = await server.api("GET", "/links/sale");
  assert.deepEqual([link.title, link.tags], ["Theirs", ["Smith, John", "more"]]);
});

scenario("a pasted short URL comes first, with a query or a last slash too", async (page, server) => {
  await server.api("POST", "/batch", { links: ["a", ...Array.from({ length: 30 }, (_, n) => `a${n}`)].map((alias) => ({ url, alias })) });
  await signIn(page, server.key);
  for (const ending of ["", "/", "?utm_source=mail"]) {
    await page.goto(`${server.url}/-/console#/?q=${encodeURIComponent(`${server.url}/a${ending}`)}`);
    await page.reload();
    assert.match(await page.locator(".links .name").first().innerText(), /\/a$/);
  }
});

scenario("notices say how long to wait, and why countries are unknown", async (page, server) => {
  const { key } = await server.api("POST", "/keys", { owner: "shop", role: "writer", rate: 1 });
  await signIn(page, key);
  await page.getByLabel("Long URL").fill(url);
  await page.keyboard.press("Enter");
  await server.visit(new URL(await page.locator(".result a").innerText()).pathname);
  await page.getByLabel("Long URL").fill(`${url}second`);
  await page.keyboard.press("Enter");
  await page.getByText(/Try again in \d+ seconds/).waitFor();
  await waitUntil("the click", async () => (await server.api("GET", "/stats")).clicks === 1);
  await page.getByRole("link", { name: "Statistics" }).click();
  await page.getByText("--geoip").waitFor();
});
