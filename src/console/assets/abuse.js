// The queue of visitors' reports, by link, with what can be done about each.

/** @import { Link, Report, Values, View } from "./types.js" */

import { json, nullIfMissing, queryString, send } from "./api.js";
import { OPERATIONS, confirmBulkChange } from "./bulk.js";
import { formDialog } from "./dialog.js";
import { h } from "./dom.js";
import { input } from "./form.js";
import { abridged, counted, dateTime, number, shortName } from "./format.js";
import { act } from "./link-actions.js";
import { pageOf, stateBadge } from "./link-parts.js";
import { pager } from "./pager.js";
import { address, badge, button, cardPage, emptyState, heading, loader, muted, toast } from "./widgets.js";

const TAKEDOWN = OPERATIONS.block.change([]);
const REASONS_SHOWN = 3;

/** @typedef {{reports: Report[], total: number, next_cursor: string | null}} ReportPage */

/** @param {string | undefined} cursor @param {AbortSignal} [signal] @returns {Promise<ReportPage>} */
const readPage = (cursor, signal) => json("GET", `/reports${queryString({ cursor })}`, { signal });

/** @type {View} */
export function abuseView() {
  /** @type {string[]} */
  let cursors = [];
  const list = loader(async (signal) => {
    const { reports, total, next_cursor } = await readPage(cursors.at(-1), signal);
    if (total === 0) return emptyState("No open reports", "With --abuse-pages or --anonymous, visitors can report a link at /-/report.");
    const items = [...Map.groupBy(reports, (report) => report.link.short_url).values()].map((group) => item(group, list.reload));
    const count = h("p", { class: "list-bar muted" }, `${counted(total, "open report")}, oldest first`);
    const goToPage = (/** @type {string[]} */ newCursors) => ((cursors = newCursors), list.reload());
    return h("div", {}, count, h("ul", { class: "reports" }, ...items), pager(cursors, next_cursor, goToPage, ["Older", "Newer"]));
  });
  return cardPage(heading("Abuse", "The links that visitors have reported. Blocking one also bans its targets."), list.element);
}

/** Closes every open report whose link passes a test, on all pages. @param {(link: Link) => boolean} isSettled */
async function closeReports(isSettled) {
  for (let page = await readPage(undefined); ; page = await readPage(page.next_cursor)) {
    const settled = page.reports.filter(({ link }) => isSettled(link));
    await Promise.all(settled.map(({ id }) => send("DELETE", `/reports/${id}`).catch(nullIfMissing)));
    if (!page.next_cursor) return;
  }
}

/** The target is text, and no link: it has been reported as harmful. @param {Report[]} reports of one link @param {() => Promise<void>} reload */
function item(reports, reload) {
  const [{ link }] = reports;
  const closeBlocked = () => closeReports((reported) => reported.blocked).finally(reload);
  async function dismiss() {
    await closeReports((reported) => reported.short_url === link.short_url).finally(reload);
    toast(`Closed the reports of ${shortName(link)}.`);
  }
  const name = h("a", { class: "name", href: pageOf(link) }, abridged(shortName(link)));
  const edited = reports.some((report) => report.edited_since) && badge("Edited since", "warn");
  const reasons = reports.map(({ at, url, reason }) =>
    h("li", {}, muted(dateTime(at)), url !== link.short_url && address(url), h("p", { dir: "auto" }, reason || muted("No reason given"))),
  );
  const rest = reasons.splice(REASONS_SHOWN);
  return h(
    "li",
    {},
    h("div", { class: "line" }, name, stateBadge(link), edited, link.rules.length > 0 && badge("Has rules")),
    address(link.url ?? "410 Gone"),
    h("p", { class: "hint" }, h("bdi", {}, link.owner), ` · ${counted(link.clicks, "click")}`),
    h("ul", { class: "reasons" }, ...reasons),
    rest.length > 0 && h("details", {}, h("summary", {}, `${number(rest.length)} more`), h("ul", { class: "reasons" }, ...rest)),
    h(
      "div",
      { class: "actions", role: "group", "aria-label": shortName(link) },
      !link.ban_target && button("Block the link", () => act(link, "Blocked", TAKEDOWN, reload, closeBlocked)),
      button("Block its host", () => blockHost(link, closeBlocked)),
      button("Dismiss", dismiss, { kind: "quiet" }),
    ),
  );
}

/** @param {Link} link @param {() => unknown} changed */
function blockHost(link, changed) {
  const host = link.url && URL.canParse(link.url) ? new URL(link.url).hostname : "";
  /** @param {Values} values */
  const count = ({ target_host }) => confirmBulkChange(dialog, { target_host: String(target_host) }, "blocked", TAKEDOWN, changed);
  const hint = "Every link to this host, or to one below it, will be blocked. To refuse new pages on it, add it to the server’s blocklist.";
  const field = input("Host", "target_host", { value: host, required: true }, hint);
  const { dialog } = formDialog({ title: "Block all links to a host", verb: "Count them" }, count, field);
}
