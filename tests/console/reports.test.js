// The reports: tags, dates in the address, targets, misses and downloads.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { press, signIn, waitUntil } from "./harness.js";
import { scenario } from "./scenario.js";

const url = "https://example.com/";

/** @param {Page} page */
async function downloaded(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, "CSV")]);
  return readFileSync(await file.path(), "utf8");
}

scenario("a tag leads to its clicks, whose dates outlast a reload and can be downloaded", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a", tags: ["spring"] });
  await server.api("POST", "/links", { url, alias: "b" });
  for (const path of ["/a", "/a", "/b"]) await server.visit(path);
  await waitUntil("the clicks", async () => (await server.api("GET", "/stats")).clicks === 3);
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Statistics" }).click();
  await page.getByRole("link", { name: "Tags" }).click();
  await page.getByRole("link", { name: "spring" }).waitFor();
  assert.equal(await downloaded(page), 'name,links,clicks\n"spring",1,2\n');
  await page.getByRole("link", { name: "spring" }).click();
  assert.equal(await page.locator(".totals .all dd").innerText(), "2");
  assert.match(await downloaded(page), /^at,humans,bots\n.*",2,0\n/s);

  await page.getByLabel("From", { exact: true }).fill("2024-03-01");
  await page.getByLabel("To", { exact: true }).fill("2024-03-02");
  await page.getByText("No clicks in this span").waitFor();
  await page.reload();
  await page.getByText("No clicks in this span").waitFor();
  assert.ok(page.url().endsWith("#/stats?tag=spring&from=2024-03-01&to=2024-03-02"), page.url());
  assert.equal((await downloaded(page)).trim().split("\n").length, 1 + 48);

  await page.getByText("7 days").click();
  await page.reload();
  await page.locator(".column").first().waitFor();
  assert.equal(await page.locator(".column").count(), 7);
});

scenario("a link's page ranks its targets, and names the dates of lists that reach further", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a", rules: [{ url: `${url}ruled` }] });
  await server.visit("/a");
  await waitUntil("the click", async () => (await server.api("GET", "/stats")).clicks === 1);
  await signIn(page, server.key);
  await page.locator(".links .name").click();
  assert.match(await page.getByRole("region", { name: "Targets" }).innerText(), /example.com\/ruled\s+1/);
  assert.equal(await page.locator(".reach").count(), 0);
  await page.route("**/stats?*", async (route) => {
    await route.fulfill({ json: { ...(await (await route.fetch()).json()), lists_from: "2024-03-01T12:00:00Z" } });
  });
  await press(page, "Refresh");
  assert.match(await page.locator(".reach").innerText(), /from Mar 1, 2024/);
});

scenario("misses are listed as text, and only for those who see every owner", async (page, server) => {
  await server.visit("/old/%3Ci%3E?secret");
  await waitUntil("the miss", async () => JSON.stringify(await server.api("GET", "/misses")).includes("/old"));
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Statistics" }).click();
  await page.getByRole("link", { name: "Misses" }).click();
  await page.getByText("127.0.0.1/old/%3Ci%3E", { exact: true }).waitFor();
  assert.match(await downloaded(page), /"\/old\/%3Ci%3E",1,/);

  await press(page, "Sign out");
  await signIn(page, (await server.api("POST", "/keys", { owner: "shop", role: "reader" })).key);
  await page.getByRole("link", { name: "Statistics" }).click();
  assert.deepEqual(await page.getByRole("navigation", { name: "Reports" }).getByRole("link").allInnerTexts(), ["Clicks", "Tags"]);
});
