// One change to one link that a page has shown, and the way back.

/** @import { Link, LinkChange, Values, Versioned } from "./types.js" */

import { linkPath, nullIfMissing, readVersion, send } from "./api.js";

/**
 * Reads a link again before it is changed. `current` is null if it has been deleted or replaced since.
 * @param {Link} shown @returns {Promise<{current: Versioned | null, fate: "changed" | "deleted"}>}
 */
export async function readAgain(shown) {
  /** @type {Versioned | null} */
  const found = await readVersion(linkPath(shown)).catch(nullIfMissing);
  const link = found?.value;
  const fate = !link || (link.trashed_at && !shown.trashed_at) ? "deleted" : "changed";
  const isSame = link?.created_at === shown.created_at && link.url === shown.url && link.owner === shown.owner;
  return { current: isSame && link.trashed_at === shown.trashed_at ? found : null, fate };
}

/**
 * Makes a change, if the link still is that version. Its `undo` works only until the link is changed again.
 * @param {Versioned} current @param {LinkChange} change
 * @returns {Promise<{link: Link, undo?: () => Promise<unknown>}>}
 */
export async function changeLink({ value: link, etag: ifMatch }, change) {
  if (change.trash || change.delete) {
    await send("DELETE", linkPath(link, "", { trash: change.trash ? "true" : null }), { ifMatch });
    return { link, undo: change.trash ? () => send("POST", linkPath(link, "/restore")) : undefined };
  }
  const body = change.restore ? {} : fieldsOf(link, change);
  const response = await send(change.restore ? "POST" : "PATCH", linkPath(link, change.restore ? "/restore" : ""), { body, ifMatch });
  const changed = { value: await response.json(), etag: response.headers.get("ETag") };
  const inverse = change.restore ? { trash: true } : { set: formerValues(link, body) };
  // The former password is not known.
  return { link: changed.value, undo: "password" in body ? undefined : () => changeLink(changed, inverse) };
}

/** @param {Link} link @param {LinkChange} change @returns {Values} */
function fieldsOf(link, { set, add_tags = [], remove_tags = [] }) {
  return set ?? { tags: [...new Set([...link.tags, ...add_tags])].filter((tag) => !remove_tags.includes(tag)) };
}

/** Unblocking also ends a ban, so that is part of the way back. @param {Link} link @param {Values} fields @returns {Values} */
function formerValues(link, fields) {
  return Object.fromEntries(Object.entries(link).filter(([name]) => name in fields || (name === "ban_target" && "blocked" in fields)));
}
