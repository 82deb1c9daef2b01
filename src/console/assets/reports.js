// The reports: the clicks of many links, the tags, and the paths that led nowhere.

/** @import { Child, Me, MissList, Query, TagPage, View } from "./types.js" */

import { json, queryString } from "./api.js";
import { h } from "./dom.js";
import { csvButton } from "./download.js";
import { filterBar } from "./filter-bar.js";
import { dateTime, hostName, number } from "./format.js";
import { audits, seesEveryOwner } from "./roles.js";
import { datedPanel, statsPanel } from "./stats.js";
import { address, emptyState, heading, loader, table } from "./widgets.js";

const TAGS_SHOWN = 500;
const MISSES_KEPT_DAYS = 30;
const MISSES_DOWNLOADED = "1000";

/** @param {Me} me @param {string} current @param {string} about @param {...Child} content */
function reportPage(me, current, about, ...content) {
  const reports = [["/stats", "Clicks"], ["/tags", "Tags"], ...(audits(me) ? [["/misses", "Misses"]] : [])];
  const links = reports.map(([path, name]) => h("a", { href: `#${path}`, "aria-current": path === current && "page" }, name));
  const tabs = h("nav", { class: "segments", "aria-label": "Reports" }, ...links);
  return h("div", { class: "page report" }, heading("Statistics", about, tabs), ...content);
}

/** @type {View} */
export function statsView(me, parameters) {
  const { element, filter } = filterBar(me, parameters, ["tag", "owner", "domain"], () => panel.reload());
  const panel = statsPanel((query) => `/stats${queryString({ ...filter, ...query })}`);
  const about = seesEveryOwner(me) ? "The links on this server, together." : "Your links, together.";
  return reportPage(me, "/stats", about, element, panel.element);
}

/** @type {View} */
export function tagsView(me, parameters) {
  const { element, filter } = filterBar(me, parameters, ["owner", "domain"], () => list.reload());
  const path = (/** @type {Query} */ query) => `/tags${queryString({ ...filter, ...query })}`;
  const list = loader(async (signal) => {
    /** @type {TagPage} */
    const { tags, next_cursor } = await json("GET", path({}), { signal });
    if (tags.length === 0) return emptyState("No tags", "Give the links of a campaign one tag, to see them together.");
    const shown = tags.toSorted((a, b) => b.clicks - a.clicks).slice(0, TAGS_SHOWN);
    const rows = shown.map(({ name, links, clicks }) => {
      const query = queryString({ ...filter, tag: name });
      return [h("a", { class: "name", dir: "auto", href: `#/stats${query}` }, name), h("a", { href: `#/${query}` }, number(links)), number(clicks), null];
    });
    const among = next_cursor ? `the first ${number(tags.length)} by name` : number(tags.length);
    const note = shown.length < tags.length && h("p", { class: "hint padded" }, `These are the ${TAGS_SHOWN} most clicked of ${among}.`);
    return h("div", {}, table(["Tag", "Links", "Clicks ever", ""], rows), note);
  });
  const bar = h("div", { class: "actions toolbar" }, element, csvButton(() => path({ format: "csv" }), "tags.csv"));
  return reportPage(me, "/tags", "Each tag leads to the clicks of its links.", bar, h("section", { class: "card" }, list.element));
}

/** @type {View} */
export function missesView(me, parameters) {
  const { element, filter } = filterBar(me, parameters, ["domain"], () => panel.reload());
  const panel = datedPanel({
    name: "Misses",
    maxDays: MISSES_KEPT_DAYS,
    pathFor: (query) => `/misses${queryString({ ...filter, ...query, interval: null, limit: query.format && MISSES_DOWNLOADED })}`,
    render: async (path, signal) => missTable(await json("GET", path, { signal })),
  });
  return reportPage(me, "/misses", "The addresses that visitors asked for most often, and that led nowhere.", element, panel.element);
}

/** @param {MissList} list */
function missTable({ misses, from, to }) {
  if (misses.length === 0) {
    return h("div", { class: "card" }, emptyState("No misses in this span", `They are kept for ${MISSES_KEPT_DAYS} days.`));
  }
  const rows = misses.map((miss) => [address(hostName(miss.domain) + miss.path), number(miss.count), h("span", { class: "whole" }, dateTime(miss.last_at)), null]);
  const reach = h("p", { class: "muted reach" }, `Misses are counted by the UTC day. These are from ${dateTime(from)} to ${dateTime(to)}.`);
  return h("div", { class: "page" }, reach, h("div", { class: "card" }, table(["Address", "Times", "Last", ""], rows)));
}
