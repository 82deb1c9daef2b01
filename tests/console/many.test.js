// Many links at once: filters, the selection, bulk changes, import, export and the abuse queue.

/** @import { Page } from "playwright-core" */
/** @import { Server } from "./harness.js" */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { press, signIn } from "./harness.js";
import { listShows, scenario } from "./scenario.js";

/** @param {Page} page @param {Server} server */
async function begin(page, server) {
  await server.api("POST", "/links", { url: "https://bad.example/1", alias: "a", tags: ["Spring Sale"], clicks: 5 });
  await server.api("POST", "/links", { url: "https://www.bad.example/2", alias: "b", tags: ["Spring Sale", "print"], clicks: 9 });
  await server.api("POST", "/links", { url: "https://good.example/", alias: "c" });
  await signIn(page, server.key);
  await listShows(page, ["c", "b", "a"]);
}

/** @param {Server} server @param {string} query */
async function codes(server, query) {
  return (await server.api("GET", `/links?${query}`)).links.map((/** @type {{code: string}} */ link) => link.code);
}

/** @param {Page} page @param {string} text */
async function check(page, text) {
  await press(page, "Import");
  await page.getByLabel("File", { exact: true }).setInputFiles({ name: "links.csv", mimeType: "text/csv", buffer: Buffer.from(text) });
  await press(page, "Check it");
}

scenario("tags are suggested and match in any case, and the other filters outlast a reload", async (page, server) => {
  await begin(page, server);
  await page.getByLabel("Tag", { exact: true }).fill("spring sale");
  await listShows(page, ["b", "a"]);
  assert.deepEqual(await page.locator("datalist option").evaluateAll((all) => all.map((it) => it.getAttribute("value"))), ["Spring Sale", "print"]);
  await page.getByText("More filters").click();
  await page.getByLabel("Second tag").fill("PRINT");
  await listShows(page, ["b"]);
  await page.getByRole("link", { name: "Links", exact: true }).click();
  await page.getByText("More filters").click();
  await page.getByLabel("Order").selectOption("clicks");
  await listShows(page, ["b", "a", "c"]);
  await page.getByLabel("Target’s host").fill("www.bad.example");
  await listShows(page, ["b"]);
  await page.reload();
  await listShows(page, ["b"]);
});

scenario("the ticked links are changed together, and that can be undone", async (page, server) => {
  await begin(page, server);
  await page.getByLabel("Select all").check();
  await page.getByLabel(/Select .*\/b/).uncheck();
  await page.getByRole("group", { name: "Selected links" }).getByRole("button", { name: "Deactivate" }).click();
  await page.getByText("Deactivated 2 links").waitFor();
  assert.deepEqual(await codes(server, "state=inactive"), ["c", "a"]);
  await press(page, "Undo");
  await page.getByText("Undone").waitFor();
  assert.deepEqual(await codes(server, "state=inactive"), []);
});

scenario("a bulk change shows its count before it changes anything", async (page, server) => {
  await begin(page, server);
  assert.equal(await page.getByRole("button", { name: "Change all" }).count(), 0);
  await page.getByLabel("Search").fill("bad.example");
  await press(page, "Change all");
  await page.getByRole("dialog").getByLabel("Tags").fill("print");
  await press(page, "Count them");
  await page.getByText("1 link will be tagged, of the 2 that match").waitFor();
  assert.deepEqual(await codes(server, "tag=print"), ["b"]);
  await press(page, "Change 1 link");
  await page.getByText("1 link tagged").waitFor();
  assert.deepEqual(await codes(server, "tag=print"), ["b", "a"]);
});

scenario("a file is checked and then imported, and an export imports as unchanged", async (page, server) => {
  await signIn(page, server.key);
  await check(page, "\ufeffcode;url\r\ncafé;https://example.com/1\r\nbad;no address\r\ntwo;https://example.com/2\r\n");
  await page.getByText("Nothing has been imported yet").waitFor();
  assert.match(await page.locator(".notes").first().innerText(), /line 3/i);
  assert.deepEqual(await codes(server, ""), []);
  await press(page, "Import 2 rows");
  await listShows(page, ["two", "café"]);

  await press(page, "Export");
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await check(page, readFileSync(await file.path(), "utf8"));
  await page.getByText("There is nothing to import").waitFor();
  assert.match(await page.locator("dialog .totals").innerText(), /Already here\s+2/);
  await press(page, "Done");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await check(page, "code,url\ntwo,https://example.com/other\n");
  await page.getByText("(“Replace existing links” replaces a link)").waitFor();
});

scenario(
  "a visitor previews and reports a link, and one action takes down all links to its host",
  async (page, server) => {
    await begin(page, server);
    await page.goto(`${server.url}/-/preview/a`);
    await page.getByText("https://bad.example/1").waitFor();
    await page.getByRole("link", { name: "Report it" }).click();
    await page.getByLabel("What is wrong").fill("<b>Phishing</b>");
    await press(page, "Send the report");
    await page.getByText("Thank you").waitFor();

    await page.goto(`${server.url}/-/console#/abuse`);
    await page.getByText("<b>Phishing</b>").waitFor();
    await press(page, "Block its host");
    await press(page, "Count them");
    await page.getByText("2 links will be blocked").waitFor();
    await press(page, "Change 2 links");
    await page.getByText("No open reports").waitFor();
    assert.deepEqual(await codes(server, "state=blocked"), ["b", "a"]);
    await page.goto(`${server.url}/b`);
    await page.getByRole("heading", { name: "Link taken down" }).waitFor();
  },
  { flags: ["--abuse-pages"] },
);

scenario(
  "a report is dismissed, or its link blocked with a way back",
  async (page, server) => {
    await begin(page, server);
    for (const url of ["a", "c"]) await fetch(`${server.url}/-/report`, { method: "POST", body: new URLSearchParams({ url }) });
    await page.getByRole("link", { name: "Abuse" }).click();
    await page.getByRole("group", { name: /\/c$/ }).getByRole("button", { name: "Dismiss" }).click();
    await page.getByText("1 open report,").waitFor();
    await press(page, "Block the link");
    await page.getByText("No open reports").waitFor();
    assert.equal((await server.api("GET", "/links/a")).ban_target, true);
    await press(page, "Undo");
    await page.getByText("Undone").waitFor();
    assert.deepEqual(await codes(server, "state=blocked"), []);
  },
  { flags: ["--abuse-pages"] },
);
