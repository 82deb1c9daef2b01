// What can be done to a link, from the list or from its own page.

/** @import { Link, Me, Values } from "./types.js" */
/** @import { iconButton } from "./widgets.js" */

import { isStale, linkPath, readVersion, send } from "./api.js";
import { confirmDialog, formDialog, ifStillWanted } from "./dialog.js";
import { h } from "./dom.js";
import { changes, checkbox, input, showNotice, valuesOf } from "./form.js";
import { shortName } from "./format.js";
import { linkBody, optionChecks, optionFields } from "./link-fields.js";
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
    make("Delete", () => remove(link, deleted), { icon: "trash" }),
  ];
  if (link.trashed_at) changing.splice(0, 2, make("Restore", () => restore(link, changed), { icon: "refresh" }));
  const group = { class: "actions", role: "group", "aria-label": shortName(link) };
  return h("div", group, ...reading, ...(mayChange(me, link) ? changing : []));
}

/** @param {Link} link @param {() => unknown} changed */
async function toggle(link, changed) {
  await send("PATCH", linkPath(link), { body: { active: !link.active } });
  toast(link.active ? "Deactivated. It no longer redirects." : "Activated.");
  changed();
}

/** @param {Link} link @param {() => unknown} changed */
async function restore(link, changed) {
  await send("POST", linkPath(link, "/restore"), { body: {} });
  toast("Restored.");
  changed();
}

/** @param {Link} link @param {() => unknown} deleted */
function remove(link, deleted) {
  const consequence = `${shortName(link)} will stop working, and its clicks will be lost. This cannot be undone.`;
  confirmDialog({ title: "Delete this link?", verb: "Delete", consequence }, async () => {
    await send("DELETE", linkPath(link));
    toast("Deleted.");
    deleted();
  });
}

/**
 * Edits the link as it is now. Only the fields that were touched are sent, and only onto that version.
 * @param {Me} me @param {Link} listed @param {() => unknown} changed
 */
async function edit(me, listed, changed) {
  /** @type {{value: Link, etag: string | null} | null} */
  const current = await ifStillWanted(readVersion(linkPath(listed)));
  if (!current) return;
  const { value: link, etag } = current;
  /** @param {Values} values */
  async function save(values) {
    const body = linkBody(changes(untouched, values));
    if (Object.keys(body).length === 0) return true;
    try {
      await send("PATCH", linkPath(link), { body, ifMatch: etag });
    } catch (error) {
      if (!isStale(error)) throw error;
      showNotice(form, EDIT_CONFLICT, button("Load their version", startOver));
      return false;
    }
    toast("Saved.");
    changed();
    return true;
  }
  function startOver() {
    dialog.close();
    changed();
    return edit(me, link, changed);
  }
  const { dialog, form } = formDialog({ title: `Edit ${shortName(link)}`, verb: "Save" }, save, ...editFields(me, link));
  const untouched = valuesOf(form);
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
