// What can be done to a link, from the list or from its own page.

/** @import { Link, Me, Values } from "./types.js" */
/** @import { iconButton } from "./widgets.js" */

import { isStale, isUnanswered, linkPath, nullIfMissing, readVersion, send } from "./api.js";
import { confirmDialog, formDialog, ifStillWanted } from "./dialog.js";
import { h } from "./dom.js";
import { changes, checkbox, copyTyped, input, showNotice, valuesOf } from "./form.js";
import { shortName } from "./format.js";
import { linkBody, optionChecks, optionFields } from "./link-fields.js";
import { whyStopped } from "./link-parts.js";
import { showQr } from "./qr.js";
import { isAdmin, mayChange } from "./roles.js";
import { button, copy, toast } from "./widgets.js";

const EDIT_CONFLICT = "Someone else changed this link while you were editing, so your changes were not saved.";

/**
 * The buttons that `me` may use on `link`.
 * @param {Me} me @param {Link} link
 * @param {typeof iconButton} make
 * @param {{changed: () => unknown, deleted: () => unknown}} after
 */
export function linkActions(me, link, make, { changed, deleted }) {
  const reading = [
    make("Copy", () => copy(link.short_url), { icon: "copy" }),
    make("QR code", () => showQr(link), { icon: "qr" }),
  ];
  const changing = [
    make("Edit", () => edit(me, link, changed), { icon: "edit" }),
    make(link.active ? "Deactivate" : "Activate", () => toggle(link, changed), { icon: link.active ? "pause" : "play" }),
    make("Delete", () => remove(link, changed, deleted), { icon: "trash" }),
  ];
  if (link.trashed_at) changing.splice(0, 2, make("Restore", () => restore(link, changed), { icon: "refresh" }));
  const group = { class: "actions", role: "group", "aria-label": shortName(link) };
  return h("div", group, ...reading, ...(mayChange(me, link) ? changing : []));
}

/**
 * Reads a link again before it is changed. If it has been deleted or replaced since the page showed it,
 * this says so, shows what is there now, and returns null.
 * @param {Link} shown @param {() => unknown} changed
 * @returns {Promise<{value: Link, etag: string | null} | null>}
 */
async function stillThere(shown, changed) {
  /** @type {{value: Link, etag: string | null} | null} */
  const current = await readVersion(linkPath(shown)).catch(nullIfMissing);
  const link = current?.value;
  if (link?.created_at === shown.created_at && link.url === shown.url && link.owner === shown.owner) return current;
  toast(`${shortName(shown)} has been ${link ? "changed" : "deleted"} by someone else, so nothing was done.`, "bad");
  await changed();
  return null;
}

/** Says what was done, and what a visitor now gets if that is not obvious. @param {string} verb @param {Link} link */
function outcome(verb, link) {
  const why = whyStopped(link)?.[0].toLowerCase();
  const mayBeCached = [301, 308].includes(link.redirect_status) ? " Browsers that have followed it may go on doing so for a while." : "";
  if (verb === "Deactivated") return `${verb} ${shortName(link)}.${mayBeCached}`;
  return `${verb} ${shortName(link)}${why ? `, but it does not redirect: it is ${why}` : ""}.`;
}

/** @param {Link} link @param {() => unknown} changed */
async function toggle(link, changed) {
  const current = await stillThere(link, changed);
  if (current) await setActive(link, !link.active, current.etag, changed);
}

/** @param {Link} link @param {boolean} active @param {string | null} ifMatch @param {() => unknown} changed */
async function setActive(link, active, ifMatch, changed) {
  const response = await send("PATCH", linkPath(link), { body: { active }, ifMatch });
  const undo = () => setActive(link, !active, response.headers.get("ETag"), changed);
  toast(outcome(active ? "Activated" : "Deactivated", await response.json()), "", undo);
  await changed();
}

/** @param {Link} link @param {() => unknown} changed */
async function restore(link, changed) {
  if (!(await stillThere(link, changed))) return;
  toast(outcome("Restored", await (await send("POST", linkPath(link, "/restore"), { body: {} })).json()));
  await changed();
}

/** @param {Link} link @param {() => unknown} changed @param {() => unknown} deleted */
function remove(link, changed, deleted) {
  const consequence = `${shortName(link)} will stop working, and its clicks will be lost. This cannot be undone.`;
  confirmDialog({ title: "Delete this link?", verb: "Delete", consequence }, async () => {
    const current = await stillThere(link, changed);
    if (!current) return;
    await send("DELETE", linkPath(link), { ifMatch: current.etag });
    toast(`Deleted ${shortName(link)}.`);
    deleted();
  });
}

/** Whether a link has all of an edit's values, as far as it shows them. @param {Link} link @param {Values} edited */
function hasValues(link, { password, ...edited }) {
  const comparable = (/** @type {Values} */ values) =>
    Object.fromEntries(Object.keys(edited).map((name) => [name, name.endsWith("_at") && values[name] ? Date.parse(String(values[name])) : values[name]]));
  const differing = changes(comparable({ ...link }), comparable({ ...edited, ...(edited.tags === null && { tags: [] }) }));
  return Object.keys(differing).length === 0 && (password === undefined || link.has_password === (password !== null));
}

/**
 * Edits the link as it is now. Only the fields that were touched are sent, and only onto that version.
 * @param {Me} me @param {Link} listed @param {() => unknown} changed
 * @returns {Promise<HTMLFormElement | undefined>}
 */
async function edit(me, listed, changed) {
  /** @type {{value: Link, etag: string | null} | null} */
  const current = await ifStillWanted(readVersion(linkPath(listed)));
  if (!current) return;
  const { value: link, etag } = current;
  let wasUnanswered = false;
  /** @param {Values} values */
  async function save(values) {
    const body = linkBody(changes(untouched, values));
    if (Object.keys(body).length === 0) return true;
    /** @type {Link} */
    let saved;
    try {
      saved = await (await send("PATCH", linkPath(link), { body, ifMatch: etag })).json();
    } catch (error) {
      wasUnanswered ||= isUnanswered(error);
      if (!isStale(error)) throw error;
      // The other change may be this very one, whose answer was lost.
      saved = (await readVersion(linkPath(link))).value;
      if (!(wasUnanswered && hasValues(saved, body))) {
        showNotice(form, EDIT_CONFLICT, button("Load their version", startOver));
        return false;
      }
    }
    toast(outcome("Saved", saved));
    changed();
    return true;
  }
  /** Puts what was typed on top of their version. */
  async function startOver() {
    dialog.close();
    changed();
    const theirs = await edit(me, link, changed);
    if (theirs) copyTyped(form, theirs, Object.keys(changes(untouched, valuesOf(form))));
  }
  const { dialog, form } = formDialog({ title: `Edit ${shortName(link)}`, verb: "Save" }, save, ...editFields(me, link));
  const untouched = valuesOf(form);
  return form;
}

/** @param {Me} me @param {Link} link */
function editFields(me, link) {
  const checks = optionChecks(link);
  if (isAdmin(me)) checks.append(checkbox("Blocked: stopped, and locked for its owner", "blocked", link.blocked));
  return [
    input("Long URL", "url", { value: link.url, inputmode: "url", required: link.url !== null }),
    h("div", { class: "grid" }, ...optionFields(link), checks),
  ];
}
