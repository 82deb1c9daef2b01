// The ways in which a link is shown in more than one view.

/** @import { Link } from "./types.js" */

import { queryString } from "./api.js";
import { h } from "./dom.js";
import { badge } from "./widgets.js";

/** The address of a link's own page. @param {Pick<Link, "code" | "domain">} link */
export function pageOf({ code, domain }) {
  return `#/link${queryString({ code, domain })}`;
}

/** Why the link does not redirect, if it does not. @param {Link} link @returns {Parameters<typeof badge> | null} */
export function whyStopped(link) {
  const now = Date.now();
  if (link.trashed_at) return ["In the trash", "warn"];
  if (link.blocked) return ["Blocked", "bad"];
  if (link.on_blocklist) return ["On the blocklist", "bad"];
  if (!link.active) return ["Inactive", "warn"];
  if (link.expires_at && Date.parse(link.expires_at) <= now) return ["Expired", "warn"];
  if (link.max_clicks !== null && link.clicks >= link.max_clicks) return ["Used up", "warn"];
  if (link.starts_at && Date.parse(link.starts_at) > now) return ["Scheduled"];
  return null;
}

/** @param {Link} link */
export function stateBadge(link) {
  const why = whyStopped(link);
  return why && badge(...why);
}

/** Each tag leads to the list of its links. @param {Link} link */
export function tagChips(link) {
  return link.tags.map((tag) => h("a", { class: "tag", dir: "auto", href: `#/${queryString({ tag })}` }, tag));
}
