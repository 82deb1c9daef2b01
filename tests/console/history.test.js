// Undo, the trash, a link's versions and the feed of changes.

import assert from "node:assert/strict";

import { press, signIn } from "./harness.js";
import { listShows, scenario } from "./scenario.js";

const url = "https://example.com/first";

scenario("a delete can be undone at once, or later from the trash", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a", clicks: 7 });
  await signIn(page, server.key);
  for (const goBack of [
    () => press(page, "Undo"),
    () => page.getByLabel("State").selectOption("trashed").then(() => press(page, "Restore")),
  ]) {
    await press(page, "Delete");
    await press(page, "Delete");
    await listShows(page, []);
    assert.equal((await server.visit("/a")).status, 404);
    await goBack();
    await page.getByText(/Undone|Restored/).waitFor();
    assert.equal((await server.api("GET", "/links/a")).trashed_at, null);
  }
  assert.equal((await server.api("GET", "/links/a")).clicks, 7);
});

scenario("erasing leaves nothing to undo", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a" });
  await signIn(page, server.key);
  await press(page, "Delete");
  await page.getByLabel("Erase it now").check();
  await press(page, "Delete");
  await listShows(page, []);
  assert.equal(await page.getByRole("button", { name: "Undo" }).count(), 0);
  assert.deepEqual((await server.api("GET", "/links?with_trash=true")).links, []);
});

scenario("an Undo does not take back someone else's later edit", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a" });
  await signIn(page, server.key);
  await press(page, "Edit");
  await page.getByRole("dialog").getByLabel("Long URL").fill("https://example.com/mine");
  await press(page, "Save");
  await page.getByText("Saved").waitFor();
  await server.api("PATCH", "/links/a", { url: "https://example.com/theirs" });
  await press(page, "Undo");
  await page.getByText("nothing was undone").waitFor();
  assert.equal((await server.api("GET", "/links/a")).url, "https://example.com/theirs");
});

scenario("a link goes back to an earlier version, and the feed says who did what", async (page, server) => {
  await server.api("POST", "/links", { url, alias: "a" });
  await server.api("PATCH", "/links/a", { url: "https://example.com/second", title: "<i>Title" });
  await signIn(page, server.key);
  await page.locator(".links .name").click();
  const history = page.getByRole("region", { name: "History" });
  await history.getByText("Title: <i>Title").waitFor();
  await press(page, "Go back to this");
  await page.getByText("Restored").waitFor();
  assert.equal((await server.visit("/a")).headers.get("Location"), url);
  await history.getByText(`Target: ${url}`).waitFor();
  await page.getByRole("link", { name: "Changes" }).click();
  await page.getByRole("row", { name: "Made" }).waitFor();
  assert.deepEqual(await page.locator('[data-label="Change"]').allInnerTexts(), ["Edited: target, title", "Edited: target, title", "Made"]);
});
