// A domain's files: those under .well-known, robots.txt and favicon.ico.

/** @import { DomainFile, Me, Values } from "./types.js" */

import { ApiError, domainPath, json, send } from "./api.js";
import { confirmDialog, formDialog, ifStillWanted } from "./dialog.js";
import { h } from "./dom.js";
import { input, textarea } from "./form.js";
import { number } from "./format.js";
import { isAdmin } from "./roles.js";
import { button, iconButton, loader, table, titledCard, toast } from "./widgets.js";

/** @param {string} host @param {string} path */
const filePath = (host, path) => domainPath(host, `/files/${encodeURIComponent(path)}`);

/** @param {Me} me @param {string} host */
export function filesCard(me, host) {
  const card = loader(async (signal) => {
    /** @type {{files: DomainFile[]}} */
    const { files } = await json("GET", domainPath(host, "/files"), { signal });
    /** @param {DomainFile} file */
    const actions = (file) =>
      h(
        "div",
        { class: "actions", role: "group", "aria-label": file.path },
        iconButton("Edit file", () => edit(host, file, card.reload), { icon: "edit" }),
        iconButton("Remove file", () => remove(host, file, card.reload), { icon: "trash" }),
      );
    const rows = files.map((file) => [h("code", {}, `/${file.path}`), file.content_type, number(file.bytes), isAdmin(me) && actions(file)]);
    const add = isAdmin(me) && button("Add file", () => create(host, files, card.reload), { icon: "plus" });
    const about = "robots.txt, favicon.ico, and what apps look for under .well-known.";
    return titledCard("Files", about, add, rows.length > 0 && table(["Path", "Type", "Bytes", ""], rows));
  });
  return card.element;
}

/** @param {string | null} text null for an image */
function contentFields(text) {
  const upload = input(text === null ? "Upload" : "Or upload", "upload", { type: "file", required: text === null });
  return [text !== null && textarea("Content", "content", text, { rows: 10 }), upload];
}

/** @param {string} host @param {string} path @param {Values} values @param {string} [type] without one, the server tells from the content */
async function put(host, path, { content, upload }, type) {
  const body = upload instanceof Blob ? new Blob([upload]) : new Blob([String(content ?? "")], { type });
  await send("PUT", filePath(host, path), { body });
  toast("Saved.");
}

/** @param {string} host @param {DomainFile[]} files @param {() => unknown} reload */
function create(host, files, reload) {
  /** @param {Values} values */
  async function submit(values) {
    const path = String(values.path).replace(/^\//, "");
    // A browser would resolve these, and so call another route.
    if (["", ".", ".."].includes(path)) throw new ApiError(400, "This names no file.", "path");
    if (files.some((file) => file.path === path)) throw new ApiError(409, "This file is already here.", "path");
    await put(host, path, values);
    reload();
  }
  const path = input("Path", "path", { required: true, placeholder: ".well-known/assetlinks.json" });
  formDialog({ title: "Add a file", verb: "Add" }, submit, path, ...contentFields(""));
}

/** @param {string} host @param {DomainFile} file @param {() => unknown} reload */
async function edit(host, file, reload) {
  const current = await ifStillWanted(send("GET", filePath(host, file.path)).then((response) => response.text()));
  if (current === null) return;
  /** @param {Values} values */
  async function submit(values) {
    await put(host, file.path, values, file.content_type);
    reload();
  }
  formDialog({ title: `Edit ${file.path}`, verb: "Save" }, submit, ...contentFields(file.content_type.startsWith("image/") ? null : current));
}

/** @param {string} host @param {DomainFile} file @param {() => unknown} reload */
function remove(host, file, reload) {
  const consequence = `${host}/${file.path} will no longer be served. This cannot be undone.`;
  confirmDialog({ title: "Remove this file?", verb: "Remove", consequence }, async () => {
    await send("DELETE", filePath(host, file.path));
    toast("Removed.");
    reload();
  });
}
