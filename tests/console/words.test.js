// Messages and names as people read them, on a small screen too.

import assert from "node:assert/strict";

import { press, signIn, waitUntil } from "./harness.js";
import { errorAt, scenario } from "./scenario.js";

const url = "https://example.com/";
const PHONE = { browser: { viewport: { width: 375, height: 740 }, isMobile: true } };

scenario("an error has no parser's words, and calls a field by its label", async (page, server) => {
  await signIn(page, server.key);
  await page.getByText("Options").click();
  await page.getByLabel("Long URL").fill(url);
  await page.getByLabel("Click limit").fill("1e30");
  await press(page, "Shorten");
  const limit = await errorAt(page, "max_clicks");
  assert.match(limit, /whole number/);
  assert.doesNotMatch(limit, /u32|line|column|nonzero/);
  await page.getByLabel("Click limit").fill("");
  await page.getByLabel("Starts").fill("2099-02-01T00:00");
  await page.getByLabel("Expires").fill("2099-01-01T00:00");
  await press(page, "Shorten");
  assert.match(await errorAt(page, "expires_at"), /after “Starts”/);
});

scenario("a Unicode domain is shown as people write it", async (page, server) => {
  await server.api("PUT", "/domains/bücher.example", {});
  await server.api("POST", "/links", { url, alias: "a", domain: "bücher.example" });
  await signIn(page, server.key);
  assert.match(await page.locator(".links .name").innerText(), /^bücher\.example/);
  await page.getByRole("link", { name: "Domains" }).click();
  await page.getByRole("link", { name: "bücher.example" }).click();
  await page.getByRole("heading", { name: "bücher.example" }).waitFor();
});

scenario("adding another spelling of a domain keeps its settings", async (page, server) => {
  await server.api("PUT", "/domains/dot.example", { root_url: url });
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Domains" }).click();
  await press(page, "Add domain");
  await page.getByLabel("Domain", { exact: true }).fill("Dot.example.");
  await press(page, "Add");
  assert.match(await errorAt(page, "host"), /already here/);
  assert.equal((await server.api("GET", "/domains/dot.example")).root_url, url);
});

scenario(
  "the ends of long names can be seen in the list and in Top links, and a year's columns can be touched",
  async (page, server) => {
    for (const end of ["north", "south"]) {
      const alias = `${"quarterly-report-".repeat(8)}${end}`;
      await server.api("POST", "/links", { url, alias });
      await server.visit(`/${alias}`);
    }
    await waitUntil("the clicks", async () => (await server.api("GET", "/stats")).clicks === 2);
    /** Whether the last letter is drawn where it can be pointed at. @param {Element} element */
    function showsItsEnd(element) {
      element.scrollIntoView({ block: "center" });
      const range = document.createRange();
      const text = /** @type {Text} */ (element.lastChild);
      range.setStart(text, text.length - 1);
      range.setEnd(text, text.length);
      const { x, y, width, height } = range.getBoundingClientRect();
      return document.elementFromPoint(x + width / 2, y + height / 2) === element;
    }
    await signIn(page, server.key);
    assert.ok(await page.getByRole("link", { name: /north$/ }).evaluate(showsItsEnd));
    await page.getByRole("link", { name: "Statistics" }).click();
    assert.ok(await page.getByRole("region", { name: "Top links" }).getByRole("link", { name: /south$/ }).evaluate(showsItsEnd));
    await page.getByText("Year").click();
    await waitUntil("a year", async () => (await page.locator(".column").count()) > 31);
    assert.ok(((await page.locator(".column").last().boundingBox())?.width ?? 0) >= 4);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  },
  PHONE,
);
