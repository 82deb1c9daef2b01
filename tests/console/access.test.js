// Signing in, what each role is offered, and the admin's pages.

import assert from "node:assert/strict";

import { press, signIn, startServer } from "./harness.js";
import { errorAt, scenario } from "./scenario.js";

const TARGET = "https://example.com/page";

scenario("a wrong key is refused, and the right one lasts until signing out", async (page, server) => {
  await page.getByLabel("API key").fill("wrong");
  await press(page, "Sign in");
  assert.match(await errorAt(page, "key"), /does not know/);
  await signIn(page, server.key);
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.reload();
  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();
  assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length), 0);
});

scenario("signing out of a lasting key reaches the other tabs", async (page, server) => {
  await page.getByLabel("Stay signed in").check();
  await signIn(page, server.key);
  const other = await page.context().newPage();
  await other.goto(page.url());
  await press(other, "Sign out");
  await page.getByLabel("API key").waitFor();
});

scenario("each role is offered only what it may do", async (page, server) => {
  await server.api("POST", "/links", { url: TARGET, alias: "own", owner: "ann" });
  await server.api("POST", "/links", { url: TARGET, alias: "foreign" });
  const audited = ["Changes", "Keys", "Domains"];
  for (const { role, tabs, rows, writes } of [
    { role: "admin", tabs: ["Links", "Statistics", "Abuse", ...audited], rows: 2, writes: true },
    { role: "editor", tabs: ["Links", "Statistics", "Abuse"], rows: 2, writes: true },
    { role: "auditor", tabs: ["Links", "Statistics", ...audited], rows: 2, writes: false },
    { role: "writer", tabs: ["Links", "Statistics"], rows: 1, writes: true },
    { role: "reader", tabs: ["Links", "Statistics"], rows: 1, writes: false },
    { role: "metrics", tabs: [], rows: 0, writes: false },
  ]) {
    await signIn(page, (await server.api("POST", "/keys", { owner: "ann", role })).key);
    await (rows > 0 ? page.locator(".links") : page.getByText("only reads metrics")).waitFor();
    assert.deepEqual(await page.locator("#sections a").allInnerTexts(), tabs, role);
    assert.equal(await page.locator(".links li").count(), rows, role);
    assert.equal(await page.getByLabel("Long URL").count(), Number(writes), role);
    assert.equal(await page.getByRole("button", { name: "Delete" }).count(), writes ? rows : 0, role);
    for (const tab of tabs.filter((name) => ["Keys", "Domains"].includes(name))) {
      await page.getByRole("link", { name: tab }).click();
      await page.getByRole("heading", { name: tab }).waitFor();
      await page.locator(".records").waitFor();
      assert.equal((await page.locator("main button").count()) > 0, writes, `${role} at ${tab}`);
    }
    await press(page, "Sign out");
  }
});

scenario(
  "with --anonymous a visitor gets just the form",
  async (page, server) => {
    await page.getByLabel("Long URL").fill(TARGET);
    assert.equal(await page.locator("#sections a, .links").count(), 0);
    await press(page, "Shorten");
    const { pathname } = new URL(await page.locator(".result a").innerText());
    assert.equal((await server.visit(pathname)).headers.get("Location"), TARGET);
    await page.getByRole("link", { name: "Sign in" }).click();
    await signIn(page, server.key);
    await page.locator(".links li").waitFor();
  },
  { flags: ["--anonymous"] },
);

scenario("a new key is shown once, and revoking it signs its holder out", async (page, server) => {
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Keys" }).click();
  await press(page, "New key");
  await page.getByLabel("Owner").fill("deputy");
  await page.getByLabel("Role").selectOption("admin");
  await press(page, "Make key");
  const key = await page.locator("dialog code").innerText();
  await press(page, "Close");
  await press(page, "Sign out");
  await signIn(page, key);
  await page.getByRole("link", { name: "Keys" }).click();
  await page.getByRole("row", { name: "deputy" }).getByRole("button", { name: "Revoke" }).click();
  await press(page, "Revoke");
  await page.getByLabel("API key").waitFor();
  assert.equal((await server.api("GET", "/keys")).keys.length, 1);
});

scenario("a domain is added, used, edited and removed", async (page, server) => {
  await signIn(page, server.key);
  await page.getByRole("link", { name: "Domains" }).click();
  await press(page, "Add domain");
  await page.getByLabel("Domain", { exact: true }).fill("go.example");
  await page.getByLabel("Front page").fill("no address");
  await press(page, "Add");
  assert.match(await errorAt(page, "root_url"), /scheme/);
  await page.getByLabel("Front page").fill(TARGET);
  await press(page, "Add");
  const row = page.getByRole("row", { name: "go.example" });
  await row.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("Other names").fill("www.go.example");
  await press(page, "Save");
  await row.filter({ hasText: TARGET }).getByText("www.go.example").waitFor();

  await page.getByRole("link", { name: "Links" }).click();
  await page.getByText("Options").click();
  await page.locator("details").getByLabel("Domain").selectOption("go.example");
  await page.getByLabel("Long URL").fill(TARGET);
  await press(page, "Shorten");
  const { hostname, pathname } = new URL(await page.locator(".result a").innerText());
  assert.equal(hostname, "go.example");

  await page.getByRole("link", { name: "Domains" }).click();
  await press(page, "Remove");
  await press(page, "Remove");
  assert.match(await page.locator("dialog .notice").innerText(), /link/);
  await server.api("DELETE", `/links${pathname}?domain=go.example`);
  await press(page, "Remove");
  await row.waitFor({ state: "detached" });
});

scenario("a failed load says so, and can be tried again", async (page, server) => {
  await page.route("**/api/v1/links?*", (route) => route.abort(), { times: 1 });
  await signIn(page, server.key);
  await page.getByText("The server cannot be reached").waitFor();
  await press(page, "Try again");
  await page.getByText("No links yet").waitFor();
});

scenario("a page of a listed origin can call the API, and no other", async (page, server) => {
  const [open, closed] = await Promise.all([startServer(["--cors-origin", server.url]), startServer(["--cors-origin", "https://other.example"])]);
  try {
    const foreign = await page.context().newPage();
    await foreign.goto(`${server.url}/robots.txt`);
    /** @param {{url: string, key: string}} api */
    const create = ({ url, key }) =>
      foreign.evaluate(async ([url, key, target]) => {
        const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
        const reply = await fetch(`${url}/api/v1/links`, { method: "POST", headers, body: JSON.stringify({ url: target }) });
        return [reply.status, reply.headers.has("ETag")];
      }, [url, key, TARGET]);
    assert.deepEqual(await create(open), [201, true]);
    await assert.rejects(create(closed), /Failed to fetch/);
    assert.deepEqual((await closed.api("GET", "/links")).links, []);
  } finally {
    await Promise.all([open.stop(), closed.stop()]);
  }
});
