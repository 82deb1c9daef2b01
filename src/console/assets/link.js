// One link's page: its details, its rules, its stats and its history.

/** @import { Child, Link, Me, Versioned, View } from "./types.js" */

import { linkPath, readVersion } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { explainCard } from "./explain.js";
import { dateTime, number, shortName } from "./format.js";
import { historyCard } from "./history.js";
import { linkActions } from "./link-actions.js";
import { stateBadge, tagChips } from "./link-parts.js";
import { listAddress, willReturn } from "./list-place.js";
import { rulesCard } from "./rules.js";
import { statsPanel } from "./stats.js";
import { badge, button, externalLink, heading, loader } from "./widgets.js";

/** @type {View} */
export function linkView(me, parameters) {
  const named = { code: parameters.get("code") ?? "", domain: parameters.get("domain") ?? "" };
  const stats = statsPanel((query) => linkPath(named, "/stats", query), () => summary.reload()).element;
  stats.hidden = true;
  const [history, explain] = [h("div"), h("div")];
  const summary = loader(async (signal) => {
    /** @type {Versioned} */
    const { value: link, etag } = await readVersion(linkPath(named), signal);
    stats.hidden = false;
    if (!explain.hasChildNodes()) explain.append(explainCard(link.short_url));
    const page = describe(me, link, { changed: summary.reload, deleted: leave });
    page.append(rulesCard(me, link, etag, summary.reload) ?? "");
    fill(history, historyCard(me, link, etag, summary.reload));
    return page;
  });
  function leave() {
    if (!summary.element.isConnected) return;
    willReturn();
    location.replace(listAddress());
  }
  const back = h("a", { class: "back", href: listAddress(), onclick: willReturn }, icon("back"), "All links");
  return h("div", { class: "page" }, back, summary.element, stats, history, explain);
}

/** @param {Me} me @param {Link} link @param {Parameters<typeof linkActions>[3]} after @returns {HTMLElement} */
function describe(me, link, after) {
  const actions = linkActions(me, link, button, after);
  const rows = details(link).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h(
    "div",
    { class: "page" },
    heading(shortName(link), link.title ?? "", actions),
    h("dl", { class: "card padded facts" }, ...rows),
  );
}

/** @param {Link} link @returns {[string, Child][]} */
function details(link) {
  const limit = link.max_clicks === null ? "" : ` of ${number(link.max_clicks)}`;
  const options = [
    link.has_password && "needs a password",
    link.forward_query && "passes the query on",
    link.forward_path && "passes the path on",
    link.ignore_case && "ignores case",
    link.exact_path && "matches the path exactly",
  ];
  return [
    ["Leads to", link.url && externalLink(link.url)],
    ["State", stateBadge(link) ?? badge("Live", "good")],
    ["Targets", link.ban_target && badge("Banned", "bad")],
    ["Clicks ever", number(link.clicks) + limit],
    ["Made", dateTime(link.created_at)],
    ["Owner", link.owner],
    ["Synced list", link.sync],
    ["Starts", link.starts_at && dateTime(link.starts_at)],
    ["Expires", link.expires_at && dateTime(link.expires_at)],
    ["Redirect", [link.redirect_status, ...options].filter(Boolean).join(", ")],
    ["Tags", link.tags.length > 0 && h("div", { class: "line" }, ...tagChips(link))],
  ];
}
