// The pages that a visitor sees.

import assert from "node:assert/strict";

import { scenario } from "./scenario.js";

scenario("a double tap on a one-visit password link sends one post, and arrives", async (page, server) => {
  const origin = new URL(page.url()).origin;
  await server.api("POST", "/links", { url: `${origin}/robots.txt`, alias: "once", password: "secret", max_clicks: 1 });
  let posts = 0;
  page.on("request", (request) => (posts += Number(request.method() === "POST")));
  await page.goto(`${origin}/once`);
  await page.getByLabel("Password").fill("secret");
  await page.evaluate(() => {
    const button = document.querySelector("button");
    button?.click();
    setTimeout(() => button?.click(), 5);
  });
  await page.waitForURL("**/robots.txt");
  assert.equal(posts, 1);
});

scenario(
  "the password page fits a phone, and its error stands out",
  async (page, server) => {
    await server.api("POST", "/links", { url: "https://example.com/", alias: "locked", password: "secret" });
    await page.goto(`${server.url}/locked`);
    await page.getByLabel("Password").fill("wrong");
    await page.keyboard.press("Enter");
    assert.notEqual(await page.getByRole("alert").evaluate((it) => getComputedStyle(it).backgroundColor), "rgba(0, 0, 0, 0)");
    const [field, button] = await Promise.all([page.getByLabel("Password"), page.getByRole("button")].map((it) => it.boundingBox()));
    assert.ok(field && button && field.width > 300 && button.height >= 40 && button.y > field.y + field.height + 8);
  },
  { browser: { viewport: { width: 375, height: 740 }, isMobile: true } },
);

scenario("an expired link's page says so, and blames no typing", async (page, server) => {
  await server.api("POST", "/links", { url: "https://example.com/", alias: "old" });
  await server.api("PATCH", "/links/old", { expires_at: "2020-01-01T00:00:00Z" });
  await page.goto(`${server.url}/old`);
  assert.match(await page.locator("main").innerText(), /^Link expired(?!.*typing)/s);
});

scenario(
  "with --anonymous the front page offers to shorten",
  async (page, server) => {
    await page.goto(server.url);
    await page.getByRole("link", { name: "Shorten a link" }).click();
    await page.getByLabel("Long URL").waitFor();
  },
  { flags: ["--anonymous"] },
);
