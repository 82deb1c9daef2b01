// Takes Shlink's own SDK through all of its calls: node shlink-sdk.js URL KEY
// The Rust tests run it. It is here because this folder has the npm packages.

import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";

import { ShlinkApiClient } from "@shlinkio/shlink-js-sdk";
import { FetchHttpClient } from "@shlinkio/shlink-js-sdk/fetch";

const [baseUrl, apiKey] = process.argv.slice(2);
const client = new ShlinkApiClient(new FetchHttpClient(), { baseUrl, apiKey });
const problem = (name) => ({ type: `https://shlink.io/api/error/${name}` });
const visit = (path, agent) => fetch(baseUrl + path, { redirect: "manual", headers: { "User-Agent": agent } });
const codes = async (parameters) => (await client.listShortUrls(parameters)).data.map((link) => link.shortCode);
const IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1";

assert.equal((await client.health()).status, "pass");
await assert.rejects(new ShlinkApiClient(new FetchHttpClient(), { baseUrl, apiKey: "wrong" }).listTags(), problem("invalid-api-key"));

const slashed = { shortCode: "docs/start" };
const meta = { validSince: "2020-01-01T00:00:00+00:00", validUntil: "2099-01-01T00:00:00+00:00", maxVisits: null };
const made = await client.createShortUrl({ longUrl: "https://example.com/b?v=1", customSlug: "docs/start", tags: ["a", "b"], title: "Start", ...meta });
assert.deepEqual([made.shortUrl, made.meta, made.domain, made.forwardQuery], [`${baseUrl}/docs/start`, meta, null, true]);
assert.deepEqual(await client.getShortUrl(slashed), made);
assert.equal((await visit("/docs/start?v=2", IPHONE)).headers.get("Location"), "https://example.com/b?v=2");
await assert.rejects(client.createShortUrl({ longUrl: "https://example.com/", customSlug: "docs/start" }), problem("non-unique-slug"));
await assert.rejects(client.createShortUrl({ longUrl: "nothing" }), { ...problem("invalid-data"), invalidElements: ["longUrl"] });

const elsewhere = { longUrl: "https://example.com/a", domain: "go.example", tags: ["b"], shortCodeLength: 9, findIfExists: true };
const other = await client.createShortUrl(elsewhere);
assert.deepEqual([other.shortCode.length, other.domain, (await client.createShortUrl(elsewhere)).shortCode], [9, "go.example", other.shortCode]);
const edited = await client.updateShortUrl(other, { title: "Other", maxVisits: 3, forwardQuery: false, crawlable: false, validUntil: null });
assert.deepEqual([edited.title, edited.meta.maxVisits, edited.forwardQuery, edited.tags], ["Other", 3, false, ["b"]]);

const redirectRules = [{ longUrl: "https://apps.example/", conditions: [{ type: "device", matchKey: null, matchValue: "ios" }] }];
const rules = { defaultLongUrl: made.longUrl, redirectRules: [{ ...redirectRules[0], priority: 1 }] };
assert.deepEqual(await client.setShortUrlRedirectRules(slashed, { redirectRules }), rules);
assert.deepEqual(await client.getShortUrlRedirectRules(slashed), rules);
assert.equal((await visit("/docs/start", IPHONE)).headers.get("Location"), "https://apps.example/");
await visit("/docs/start", "Googlebot/2.1");
await visit("/none", IPHONE);

const counts = { nonOrphanVisits: { total: 3, nonBots: 2, bots: 1 }, orphanVisits: { total: 1, nonBots: 1, bots: 0 } };
for (let tries = 0; tries < 300 && JSON.stringify(await client.getVisitsOverview()) !== JSON.stringify(counts); tries++) await pause(100);
assert.deepEqual(await client.getVisitsOverview(), counts);
assert.deepEqual((await client.getShortUrl(slashed)).visitsSummary, counts.nonOrphanVisits);

assert.deepEqual(await codes(), [other.shortCode, "docs/start"]);
assert.deepEqual(await codes({ orderBy: { field: "visits", dir: "DESC" }, itemsPerPage: 1, page: "2" }), [other.shortCode]);
assert.deepEqual(await codes({ tags: ["a", "b"], tagsMode: "all", searchTerm: "START", excludePastValidUntil: true }), ["docs/start"]);
assert.deepEqual(await codes({ domain: "DEFAULT" }), ["docs/start"]);

await client.editTag({ oldName: "a", newName: "c" });
await assert.rejects(client.editTag({ oldName: "c", newName: "b" }), problem("tag-conflict"));
await assert.rejects(client.editTag({ oldName: "a", newName: "d" }), problem("tag-not-found"));
assert.deepEqual((await client.listTags()).data, ["b", "c"]);
assert.deepEqual((await client.tagsStats()).data.map((it) => [it.tag, it.shortUrlsCount, it.visitsSummary.total]), [["b", 2, 3], ["c", 1, 3]]);
await client.deleteTags(["b", "c"]);
assert.deepEqual((await client.listTags()).data, []);

const redirects = { baseUrlRedirect: "https://example.com/", regular404Redirect: "https://example.com/404", invalidShortUrlRedirect: "https://example.com/404" };
assert.deepEqual(await client.editDomainRedirects({ domain: "go.example", ...redirects }), redirects);
assert.deepEqual((await client.listDomains()).data.at(-1), { domain: "go.example", isDefault: false, redirects });

for (const call of [
  () => client.getShortUrlVisits(slashed),
  () => client.getTagVisits("b"),
  () => client.getDomainVisits("go.example"),
  () => client.getOrphanVisits(),
  () => client.getNonOrphanVisits(),
  () => client.deleteShortUrlVisits(slashed),
  () => client.deleteOrphanVisits(),
]) {
  await assert.rejects(call, { status: 501, detail: /webhook, ClickHouse or Kafka/ });
}
await assert.rejects(client.mercureInfo(), problem("mercure-not-configured"));

await client.deleteShortUrl(slashed);
await assert.rejects(client.getShortUrl(slashed), { ...problem("short-url-not-found"), shortCode: "docs/start" });
