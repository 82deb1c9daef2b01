// Clicks over a span of time, for one link or for many, in the viewer's time zone.

/** @import { Query, Stats } from "./types.js" */

import { ApiError, json } from "./api.js";
import { ranking, timeChart } from "./chart.js";
import { h } from "./dom.js";
import { csvButton } from "./download.js";
import { abridged, capitalize, country, dateTime, number, shortName, timeZone } from "./format.js";
import { pageOf } from "./link-parts.js";
import { spanPicker } from "./span.js";
import { emptyState, iconButton, loader } from "./widgets.js";

/**
 * A report under a choice of dates, with a download.
 * @param {object} report
 * @param {string} report.name of the panel, and in lower case of its file
 * @param {(query: Query) => string} report.pathFor
 * @param {(path: string, signal: AbortSignal, interval: "hour" | "day") => Promise<Node>} report.render
 * @param {() => unknown} [report.refreshed]
 * @param {number} [report.maxDays]
 */
export function datedPanel({ name, pathFor, render, refreshed, maxDays }) {
  const content = loader(async (signal) => {
    const query = span.query();
    try {
      return await render(pathFor(query), signal, query.interval);
    } catch (error) {
      if (!(error instanceof ApiError && error.message.includes("--analytics off"))) throw error;
      bar.hidden = true;
      return h("div", { class: "card" }, emptyState("Statistics are off", "This server counts only each link’s total."));
    }
  });
  const span = spanPicker(content.reload, maxDays);
  const refresh = iconButton("Refresh", () => Promise.all([content.reload(), refreshed?.()]), { icon: "refresh" });
  const save = csvButton(() => pathFor({ ...span.query(), format: "csv" }), `${name.toLowerCase()}.csv`);
  const bar = h("div", { class: "actions" }, span.element, h("div", { class: "line" }, save, refresh));
  return { element: h("section", { class: "page stats", "aria-label": name }, bar, content.element), reload: content.reload };
}

/** @param {(query: Query) => string} pathFor @param {() => unknown} [refreshed] */
export function statsPanel(pathFor, refreshed) {
  return datedPanel({ name: "Clicks", pathFor, refreshed, render: async (path, signal, interval) => report(await json("GET", path, { signal }), interval) });
}

/** @param {Stats} stats @param {"hour" | "day"} interval */
function report(stats, interval) {
  if (stats.clicks === 0) {
    const advice = "Clicks appear here within seconds. A longer span may hold earlier ones. Imported clicks have no dates, and are in no span.";
    return h("div", { class: "card" }, emptyState("No clicks in this span", advice));
  }
  const totals = h(
    "dl",
    { class: "totals" },
    total("Clicks", stats.clicks, "all"),
    total("People", stats.humans, "humans"),
    total("Bots", stats.bots, "bots"),
  );
  const lacksCountries = stats.countries.length === 1 && stats.countries[0].name === "(unknown)";
  const note = `Times are in ${timeZone.replaceAll("_", " ")}. The lists count people only, except for the top links.`;
  return h(
    "div",
    { class: "page" },
    h("div", { class: "card padded" }, totals, timeChart(stats.series, interval)),
    reachOfLists(stats),
    h("div", { class: "rankings" }, ...rankings(stats)),
    h("p", { class: "hint" }, note, lacksCountries && " Countries need the server’s setting --geoip or --country-header."),
  );
}

/** Names the dates that the lists cover, if those are not the span's. @param {Stats} stats */
function reachOfLists({ from, to, lists_from, lists_to }) {
  if (lists_from === from && lists_to === to) return null;
  const dates = `from ${dateTime(lists_from)} to ${dateTime(lists_to)}`;
  return h("p", { class: "muted reach" }, `Referrers, countries and the rest count people ${dates}. They are not kept more finely.`);
}

/** @param {string} name @param {number} value @param {string} kind */
function total(name, value, kind) {
  return h("div", { class: kind }, h("dt", {}, name), h("dd", {}, number(value)));
}

/** @param {Stats} stats */
function rankings(stats) {
  /** @param {string} title @param {Stats["referrers"]} shares @param {(name: string) => string} [rename] */
  const breakdown = (title, shares, rename = String) =>
    ranking(title, shares.map(({ name, clicks }) => ({ label: rename(name), clicks })));
  const top = stats.top_links?.map((link) => ({
    label: h("a", { href: pageOf(link) }, abridged(shortName(link))),
    clicks: link.clicks,
  }));
  return [
    top && ranking(stats.top_links_exact ? "Top links" : "Top links (estimated)", top),
    stats.targets?.length ? breakdown("Targets", stats.targets) : null,
    breakdown("Referrers", stats.referrers),
    breakdown("Countries", stats.countries, country),
    breakdown("Browsers", stats.browsers),
    breakdown("Systems", stats.systems),
    breakdown("Devices", stats.devices, capitalize),
  ];
}
