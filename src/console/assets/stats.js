// Clicks over a span of time, for one link or for all, in the viewer's time zone.

/** @import { Query, Stats, View } from "./types.js" */

import { ApiError, json, queryString } from "./api.js";
import { ranking, timeChart } from "./chart.js";
import { h } from "./dom.js";
import { capitalize, country, number, shortName, timeZone } from "./format.js";
import { pageOf } from "./link-parts.js";
import { seesEveryOwner } from "./roles.js";
import { emptyState, heading, iconButton, loader } from "./widgets.js";

const SPANS = [
  { label: "24 hours", days: 1 },
  { label: "7 days", days: 7 },
  { label: "30 days", days: 30 },
  { label: "90 days", days: 90 },
  { label: "Year", days: 365 },
];

/** The span last chosen, kept from view to view. */
let days = 30;

/** @type {View} */
export function statsView(me) {
  const about = seesEveryOwner(me) ? "Every link on this server." : "All of your links together.";
  const panel = statsPanel((query) => `/stats${queryString(query)}`);
  return h("div", { class: "page" }, heading("Statistics", about), panel);
}

/** @param {(query: Query) => string} pathFor @param {() => unknown} [refreshed] */
export function statsPanel(pathFor, refreshed) {
  const content = loader(async (signal) => {
    try {
      return report(await json("GET", pathFor(spanQuery()), { signal }));
    } catch (error) {
      if (!(error instanceof ApiError && error.message.includes("--analytics off"))) throw error;
      bar.hidden = true;
      return h("div", { class: "card" }, emptyState("Statistics are off", "This server counts only each link’s total."));
    }
  });
  const refresh = iconButton("Refresh", () => Promise.all([content.reload(), refreshed?.()]), { icon: "refresh" });
  const bar = h("div", { class: "actions" }, spanPicker(content.reload), refresh);
  return h("section", { class: "page stats", "aria-label": "Clicks" }, bar, content.element);
}

/** Whole hours or whole local days, up to and including the current one. @returns {Query} */
function spanQuery() {
  const from = new Date();
  if (days === 1) {
    from.setHours(from.getHours() - 23, 0, 0, 0);
  } else {
    from.setDate(from.getDate() - days + 1);
    from.setHours(0, 0, 0, 0);
  }
  return { from: from.toISOString(), interval: days === 1 ? "hour" : "day", tz: timeZone };
}

/** @param {() => unknown} changed */
function spanPicker(changed) {
  const choices = SPANS.map((span) => {
    function onchange() {
      days = span.days;
      changed();
    }
    const radio = h("input", { type: "radio", name: "span", checked: span.days === days, onchange });
    return h("label", {}, radio, h("span", {}, span.label));
  });
  return h("div", { class: "segments", role: "radiogroup", "aria-label": "Span of time" }, ...choices);
}

/** @param {Stats} stats */
function report(stats) {
  if (stats.clicks === 0) {
    const advice = "Clicks appear here within seconds. A longer span may hold earlier ones.";
    return h("div", { class: "card" }, emptyState("No clicks in this span", advice));
  }
  const totals = h(
    "dl",
    { class: "totals" },
    total("Clicks", stats.clicks, "all"),
    total("People", stats.humans, "humans"),
    total("Bots", stats.bots, "bots"),
  );
  const chart = timeChart(stats.series, days === 1 ? "hour" : "day");
  const zone = timeZone.replaceAll("_", " ");
  const note = `Times are in ${zone}. Referrers, countries and the rest count people only, by whole UTC days.`;
  return h(
    "div",
    { class: "page" },
    h("div", { class: "card padded" }, totals, chart),
    h("div", { class: "rankings" }, ...rankings(stats)),
    h("p", { class: "hint" }, note),
  );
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
    label: h("a", { href: pageOf(link) }, shortName(link)),
    clicks: link.clicks,
  }));
  return [
    top && ranking("Top links", top),
    breakdown("Referrers", stats.referrers),
    breakdown("Countries", stats.countries, country),
    breakdown("Browsers", stats.browsers),
    breakdown("Systems", stats.systems),
    breakdown("Devices", stats.devices, capitalize),
  ];
}
