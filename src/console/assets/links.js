// The list of links. It holds one page at a time, so its cost does not depend on how many there are.

/** @import { Link, Me, Page, Query, View } from "./types.js" */

import { json, linkPath, nullIfMissing, queryString } from "./api.js";
import { h, icon } from "./dom.js";
import { filterBar } from "./filter-bar.js";
import { dateTime, day, number, shortName } from "./format.js";
import { linkActions } from "./link-actions.js";
import { pageOf, stateBadge, tagChips } from "./link-parts.js";
import { keepPlace, takePlace } from "./list-place.js";
import { makesLinks } from "./roles.js";
import { keptShortenCard } from "./shorten.js";
import { badge, button, emptyState, heading, iconButton, loader } from "./widgets.js";

const PAGE_LINKS = 20;
const FILTERS = ["q", "tag", "owner", "domain"];

/** @type {View} */
export function linksView(me, parameters) {
  const { element: filters, filter } = filterBar(me, parameters, FILTERS, () => go([]));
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
  const list = loader(async (signal) => {
    const pasted = pastedLink(me, filter.q ?? "");
    const page = await fetchPage({ ...filter, q: pasted?.code ?? filter.q }, cursors.at(-1), signal);
    const exact = pasted && (await findExact(pasted, signal));
    const others = page.links.filter((link) => link.short_url !== exact?.short_url);
    const after = { changed: list.reload, deleted: () => Promise.all([list.reload(), form?.clearResult()]) };
    const rows = (exact && cursors.length === 0 ? [exact, ...others] : others).map((link) => row(me, link, after));
    const top = scroll;
    if (top > 0) setTimeout(() => list.element.isConnected && window.scrollTo(0, top));
    scroll = 0;
    const content = rows.length > 0 ? h("ul", { class: "links" }, ...rows) : emptyList(me, filter, cursors);
    return h("div", {}, content, pager(cursors, page.next_cursor, goToPage));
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

/** The API searches codes, not short URLs, so a pasted one stands for its code. @param {Me} me @param {string} text */
function pastedLink(me, text) {
  const [, host = "", path = ""] = /^(?:https?:\/\/)?([^/:]+)(?::\d+)?\/([^?#]+?)\/?(?:[?#].*)?$/i.exec(text) ?? [];
  const domain = host.toLowerCase();
  if (![me.default_domain, ...me.domains].includes(domain)) return null;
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
 * @param {Query} filter @param {string | undefined} cursor @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
async function fetchPage(filter, cursor, signal) {
  /** @type {Page} */
  const page = await json("GET", `/links${queryString({ ...filter, cursor, limit: String(PAGE_LINKS) })}`, { signal });
  return page.links.length === 0 && page.next_cursor ? fetchPage(filter, page.next_cursor, signal) : page;
}

/** @param {Me} me @param {Link} link @param {Parameters<typeof linkActions>[3]} after */
function row(me, link, after) {
  const name = h("a", { class: "name", href: pageOf(link) }, shortName(link));
  return h(
    "li",
    {},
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

/** @param {Me} me @param {Query} filter @param {string[]} cursors */
function emptyList(me, filter, cursors) {
  if (cursors.length > 0) return emptyState("No more links", "This is the end of the list.");
  if (queryString(filter)) return emptyState("No links match", "Try other words, or fewer filters.");
  const advice = makesLinks(me) ? "Paste a long URL above to make the first." : "They appear here as they are made.";
  return emptyState("No links yet", advice);
}

/** @param {string[]} cursors @param {string | null} next @param {(cursors: string[]) => void} goToPage */
function pager(cursors, next, goToPage) {
  if (cursors.length === 0 && !next) return null;
  const newer = button("Newer", () => goToPage(cursors.slice(0, -1)), { icon: "back" });
  const older = button("Older", () => next && goToPage([...cursors, next]));
  older.append(icon("next"));
  newer.disabled = cursors.length === 0;
  older.disabled = !next;
  const place = h("span", { class: "muted" }, `Page ${number(cursors.length + 1)}`);
  return h("nav", { class: "pager", "aria-label": "Pages" }, newer, place, older);
}
