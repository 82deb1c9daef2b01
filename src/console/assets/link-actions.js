// What can be done to a link, from the list or from its own page.

/** @import { Link, LinkChange, Me, Values, Versioned } from "./types.js" */
/** @import { iconButton } from "./widgets.js" */

import { isStale, isUnanswered, linkPath, readVersion } from "./api.js";
import { confirmDialog, formDialog, ifStillWanted } from "./dialog.js";
import { h } from "./dom.js";
import { changes, checkbox, copyTyped, input, showNotice, valuesOf } from "./form.js";
import { duration, shortName } from "./format.js";
import { changeLink, readAgain } from "./link-change.js";
import { linkBody, optionChecks, optionFields } from "./link-fields.js";
import { whyStopped } from "./link-parts.js";
import { showQr } from "./qr.js";
import { mayChange, moderates } from "./roles.js";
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
    make(link.active ? "Deactivate" : "Activate", () => act(link, link.active ? "Deactivated" : "Activated", { set: { active: !link.active } }, changed), { icon: link.active ? "pause" : "play" }),
    make("Delete", () => remove(me, link, changed, deleted), { icon: "trash" }),
  ];
  if (link.trashed_at) changing.splice(0, 2, make("Restore", () => act(link, "Restored", { restore: true }, changed), { icon: "refresh" }));
  const group = { class: "actions", role: "group", "aria-label": shortName(link) };
  return h("div", group, ...reading, ...(mayChange(me, link) ? changing : []));
}

/**
 * Changes a link, says so, and offers to undo it. A link that has been deleted or replaced since the page
 * showed it is left alone, and the page shows what is there now.
 * @param {Link} shown @param {string} verb @param {LinkChange} change @param {() => unknown} changed @param {() => unknown} [done]
 */
export async function act(shown, verb, change, changed, done = changed) {
  const { current, fate } = await readAgain(shown);
  if (current) announce(verb, await changeLink(current, change), changed);
  else toast(`${shortName(shown)} has been ${fate} by someone else, so nothing was done.`, "bad");
  await (current ? done() : changed());
}

/**
 * Says what was done, and what a visitor now gets if that is not obvious.
 * @param {string} verb @param {Awaited<ReturnType<typeof changeLink>>} result @param {() => unknown} changed
 */
export function announce(verb, { link, undo }, changed) {
  const why = whyStopped(link)?.[0].toLowerCase();
  const mayBeCached = [301, 308].includes(link.redirect_status) ? " Browsers that have followed it may go on doing so for a while." : "";
  const stops = ["Deactivated", "Deleted", "Blocked"].includes(verb);
  const rest = stops ? `.${mayBeCached}` : `${why ? `, but it does not redirect: it is ${why}` : ""}.`;
  offerUndo(`${verb} ${shortName(link)}${rest}`, undo, changed);
}

/** @param {string} text @param {(() => Promise<unknown>) | undefined} undo @param {() => unknown} changed */
export function offerUndo(text, undo, changed) {
  const place = location.hash;
  async function goBack() {
    await undo?.().catch((error) => {
      throw isStale(error) ? new Error("It has been changed again since, so nothing was undone.") : error;
    });
    toast("Undone.");
    // The view that made the change may have been left.
    await (location.hash === place ? changed() : window.dispatchEvent(new Event("hashchange")));
  }
  toast(text, "", undo && goBack);
}

/** @param {Me} me @param {Link} link @param {() => unknown} changed @param {() => unknown} deleted */
function remove(me, link, changed, deleted) {
  const hasTrash = me.history_seconds > 0 && !link.trashed_at;
  const consequence = hasTrash
    ? `${shortName(link)} will stop working. It can be restored from the trash for ${duration(me.history_seconds)}.`
    : `${shortName(link)} will be erased, with its clicks and its history. This cannot be undone.`;
  const erase = hasTrash && checkbox("Erase it now, with its clicks and its history", "erase");
  /** @param {Values} values */
  const proceed = (values) => act(link, "Deleted", hasTrash && !values.erase ? { trash: true } : { delete: true }, changed, () => void deleted());
  confirmDialog({ title: "Delete this link?", verb: "Delete", consequence }, proceed, erase);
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
  /** @type {Versioned | null} */
  const current = await ifStillWanted(readVersion(linkPath(listed)));
  if (!current) return;
  const { value: link, etag } = current;
  let wasUnanswered = false;
  /** @param {Values} values */
  async function save(values) {
    const body = linkBody(changes(untouched, values));
    if (Object.keys(body).length === 0) return true;
    if (body.ban_target) body.blocked = true;
    /** @type {Awaited<ReturnType<typeof changeLink>>} */
    let saved;
    try {
      saved = await changeLink({ value: link, etag }, { set: body });
    } catch (error) {
      wasUnanswered ||= isUnanswered(error);
      if (!isStale(error)) throw error;
      // The other change may be this very one, whose answer was lost.
      saved = { link: (await readVersion(linkPath(link))).value };
      if (!(wasUnanswered && hasValues(saved.link, body))) {
        showNotice(form, EDIT_CONFLICT, button("Load their version", startOver));
        return false;
      }
    }
    announce("Saved", saved, changed);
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
  if (moderates(me)) {
    checks.append(checkbox("Blocked: stopped, and locked for its owner", "blocked", link.blocked));
    checks.append(checkbox("Also ban its targets: only an admin can shorten them again", "ban_target", link.ban_target));
  }
  return [
    input("Long URL", "url", { value: link.url, inputmode: "url", required: link.url !== null }),
    h("div", { class: "grid" }, ...optionFields(link), checks),
  ];
}
