// The list of links. It holds one page at a time, so its cost does not depend on how many there are.

/** @import { Child, Filter, Link, Me, Page, Query, View } from "./types.js" */

import { json, linkPath, nullIfMissing, queryString } from "./api.js";
import { chooseBulkChange } from "./bulk.js";
import { h } from "./dom.js";
import { filterBar } from "./filter-bar.js";
import { abridged, dateTime, day, hostName, number, shortName } from "./format.js";
import { linkActions } from "./link-actions.js";
import { pageOf, stateBadge, tagChips } from "./link-parts.js";
import { keepPlace, takePlace } from "./list-place.js";
import { pager } from "./pager.js";
import { makesLinks } from "./roles.js";
import { selection } from "./selection.js";
import { keptShortenCard } from "./shorten.js";
import { exportLinks, importFile } from "./transfer.js";
import { badge, button, emptyState, heading, iconButton, loader } from "./widgets.js";

const PAGE_LINKS = 20;
const FILTERS = ["q", "tag", "owner", "domain", "state"];
const MORE_FILTERS = ["target_host", "also", "key_id", "first_day", "last_day", "sort", "with_history"];

/** @type {View} */
export function linksView(me, parameters) {
  const { element: filters, filter } = filterBar(me, parameters, FILTERS, () => go([]), MORE_FILTERS);
  let { cursors, scroll } = takePlace();
  let address = location.hash;

  /** @param {string[]} newCursors */
  function go(newCursors) {
    if (!list.element.isConnected) return;
    [cursors, address] = [newCursors, location.hash];
    keepPlace({ cursors, scroll: 0 });
    void list.reload();
  }
  /** @param {string[]} newCursors */
  function goToPage(newCursors) {
    go(newCursors);
    filters.scrollIntoView({ block: "nearest" });
  }
  const matching = () => apiFilter({ ...filter, q: pastedLink(me, filter.q ?? "")?.code ?? filter.q });
  const list = loader(async (signal) => {
    const pasted = pastedLink(me, filter.q ?? "");
    const page = await fetchPage({ ...matching(), sort: filter.sort }, cursors.at(-1), signal);
    const exact = pasted && (await findExact(pasted, signal));
    const others = page.links.filter((link) => link.short_url !== exact?.short_url);
    const after = { changed: list.reload, deleted: () => Promise.all([list.reload(), form?.clearResult()]) };
    const links = exact && cursors.length === 0 ? [exact, ...others] : others;
    const { bar, boxOf } = selection(me, links, listTools(me, matching(), links.length > 0, after.deleted), after.deleted);
    const rows = links.map((link) => row(me, link, boxOf(link), after));
    const top = scroll;
    if (top > 0) setTimeout(() => list.element.isConnected && window.scrollTo(0, top));
    scroll = 0;
    const content = rows.length > 0 ? h("ul", { class: "links" }, ...rows) : emptyList(me, matching(), cursors);
    return h("div", {}, bar, content, pager(cursors, page.next_cursor, goToPage, filter.sort ? ["Back", "Next"] : undefined));
  });
  const form = makesLinks(me) ? keptShortenCard(me, () => go([])) : null;
  function noteScroll() {
    if (!list.element.isConnected) window.removeEventListener("scrollend", noteScroll);
    // The address changes a moment before the view does.
    else if (scroll === 0 && location.hash === address) keepPlace({ cursors, scroll: window.scrollY });
  }
  window.addEventListener("scrollend", noteScroll);
  // Not every browser reports the end of a scroll.
  list.element.addEventListener("click", noteScroll, { capture: true });
  keepPlace({ cursors, scroll });
  return h(
    "div",
    { class: "page" },
    heading("Links", ""),
    form?.element,
    h("section", { class: "card", "aria-label": "All links" }, filters, list.element),
  );
}

/** Returns the fields as the API takes them, with the days in the viewer's time zone. @param {Query} fields @returns {Filter} */
function apiFilter({ q, tag, also, owner, domain, state, target_host, key_id, first_day, last_day, with_history }) {
  /** @param {string | null | undefined} date @param {string} time */
  const at = (date, time) => date && new Date(`${date}T${time}`).toJSON();
  const tags = [tag, also].flatMap((name) => name || []);
  const [created_from, created_to] = [at(first_day, "00:00"), at(last_day, "24:00")];
  const filter = { q, tag: tags.length > 0 && tags, owner, domain, state, target_host, key_id: Number(key_id), created_from, created_to };
  const given = Object.entries(filter).filter(([, value]) => value);
  return Object.fromEntries(given.length > 0 && with_history ? [...given, ["with_history", true]] : given);
}

/** @param {Me} me @param {Filter} filter @param {boolean} hasLinks @param {() => unknown} changed */
function listTools(me, filter, hasLinks, changed) {
  const mayChangeAll = makesLinks(me) && hasLinks && queryString(filter) !== "";
  return h(
    "div",
    { class: "actions" },
    mayChangeAll && button("Change all", () => chooseBulkChange(me, filter, changed), { icon: "edit", kind: "quiet" }),
    makesLinks(me) && button("Import", () => importFile(me, changed), { icon: "upload", kind: "quiet" }),
    hasLinks && button("Export", () => exportLinks(filter), { icon: "download", kind: "quiet" }),
  );
}

/** The API searches codes, not short URLs, so a pasted one stands for its code. @param {Me} me @param {string} text */
function pastedLink(me, text) {
  const [, host = "", path = ""] = /^(?:https?:\/\/)?([^/:]+)(?::\d+)?\/([^?#]+?)\/?(?:[?#].*)?$/i.exec(text) ?? [];
  const domain = [me.default_domain, ...me.domains].find((own) => [own, hostName(own)].includes(host.toLowerCase()));
  if (!domain) return null;
  try {
    return { domain, code: decodeURIComponent(path) };
  } catch {
    return { domain, code: path };
  }
}

/** @param {Pick<Link, "code" | "domain">} named @param {AbortSignal} signal @returns {Promise<Link | null>} */
function findExact(named, signal) {
  return json("GET", linkPath(named), { signal }).catch(nullIfMissing);
}

/**
 * Fetches a page of links. A search may return a cursor but no links, and is then continued.
 * @param {Filter} filter @param {string | undefined} cursor @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
async function fetchPage(filter, cursor, signal) {
  /** @type {Page} */
  const page = await json("GET", `/links${queryString({ ...filter, cursor, limit: String(PAGE_LINKS) })}`, { signal });
  return page.links.length === 0 && page.next_cursor ? fetchPage(filter, page.next_cursor, signal) : page;
}

/** @param {Me} me @param {Link} link @param {Child} box @param {Parameters<typeof linkActions>[3]} after */
function row(me, link, box, after) {
  const name = h("a", { class: "name", href: pageOf(link) }, abridged(shortName(link)));
  return h(
    "li",
    {},
    box,
    h(
      "div",
      { class: "about" },
      h("div", { class: "line" }, name, stateBadge(link), link.has_password && badge("Password"), ...tagChips(link)),
      h("p", { class: "target", title: link.url }, link.title && h("bdi", {}, link.title), h("span", {}, link.url ?? "410 Gone")),
    ),
    h(
      "div",
      { class: "figures" },
      h("span", {}, h("b", {}, number(link.clicks)), link.clicks === 1 ? " click" : " clicks"),
      h("time", { datetime: link.created_at, title: `Made ${dateTime(link.created_at)}` }, day(link.created_at)),
    ),
    linkActions(me, link, iconButton, after),
  );
}

/** @param {Me} me @param {Filter} filter @param {string[]} cursors */
function emptyList(me, filter, cursors) {
  if (cursors.length > 0) return emptyState("No more links", "This is the end of the list.");
  if (queryString(filter)) return emptyState("No links match", "Try other words, or fewer filters.");
  const advice = makesLinks(me) ? "Paste a long URL above to make the first." : "They appear here as they are made.";
  return emptyState("No links yet", advice);
}
