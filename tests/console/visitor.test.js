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
