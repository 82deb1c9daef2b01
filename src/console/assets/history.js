// A link's versions, and the feed of all changes.

/** @import { Change, Link, Me, Version, View } from "./types.js" */

import { isStale, json, linkPath, queryString, send } from "./api.js";
import { h } from "./dom.js";
import { abridged, capitalize, counted, dateTime, duration, hostName } from "./format.js";
import { announce } from "./link-actions.js";
import { pageOf } from "./link-parts.js";
import { pager } from "./pager.js";
import { mayChange } from "./roles.js";
import { address, badge, button, cardPage, emptyState, heading, loader, muted, table, titledCard } from "./widgets.js";

const VERSIONS_SHOWN = 5;
const PAGE_CHANGES = 50;

/** What the forms call the fields whose names in the API say too little. @type {Record<string, string | undefined>} */
const LABELS = {
  url: "target",
  starts_at: "start",
  expires_at: "expiry",
  max_clicks: "click limit",
  redirect_status: "redirect",
  trashed_at: "in the trash",
  ban_target: "targets banned",
  root_url: "front page",
  not_found_url: "unknown links",
};

/** @type {Record<string, string | undefined>} */
const ACTIONS = { create: "Made", edit: "Edited", trash: "Trashed", restore: "Restored", delete: "Erased", revoke: "Revoked" };

/** @param {string} field */
const labelOf = (field) => LABELS[field] ?? field.replaceAll("_", " ");

/** @param {Me} me @param {Link} link @param {string | null} etag @param {() => unknown} changed */
export function historyCard(me, link, etag, changed) {
  let most = VERSIONS_SHOWN;
  const list = loader(async (signal) => {
    /** @type {{versions: Version[]}} */
    const { versions } = await json("GET", linkPath(link, "/history"), { signal });
    const rows = versions.slice(0, most).map((version, index) => [
      h("div", { class: "line" }, h("span", { class: "whole" }, dateTime(version.at)), index === 0 && badge("Now", "good")),
      version.by ? h("bdi", {}, version.by) : muted("Not recorded"),
      describe(version),
      index > 0 && mayChange(me, link) && button("Go back to this", () => goBack(version.version, versions[0].version), { kind: "quiet" }),
    ]);
    const showAll = () => ((most = Infinity), list.reload());
    const more = versions.length > most && h("div", { class: "pager" }, button(`Show all ${versions.length}`, showAll, { kind: "quiet" }));
    return h("div", {}, table(["When", "By", "What", ""], rows), more);
  });
  /** @param {number} version @param {string | null} ifMatch */
  const restore = (version, ifMatch) => send("POST", linkPath(link, "/restore"), { body: { version }, ifMatch });
  /** @param {number} version @param {number} newest */
  async function goBack(version, newest) {
    const response = await restore(version, etag).finally(changed).catch((error) => {
      throw isStale(error) ? new Error("Someone else has changed this link, so nothing was done.") : error;
    });
    const undo = link.trashed_at ? undefined : () => restore(newest, response.headers.get("ETag"));
    announce("Restored", { link: await response.json(), undo }, changed);
  }
  const about = me.history_seconds > 0 ? `Earlier versions are kept for ${duration(me.history_seconds)}.` : "This server keeps no earlier versions.";
  return titledCard("History", about, null, list.element);
}

/** Says what a version changed or, if that is not known, where it led. @param {Version} version */
function describe({ version, fields, link }) {
  if (fields.length === 0) return address(`${version === 1 ? "Made" : "Saved"}: ${link.url ?? "410 Gone"}`);
  return h("div", {}, ...fields.map((field) => address(`${capitalize(labelOf(field))}: ${valueOf(link, field)}`)));
}

/** @param {Link} link @param {string} field */
function valueOf(link, field) {
  const value = new Map(Object.entries(link)).get(field);
  if (field === "password") return link.has_password ? "set" : "none";
  if (field === "rules") return counted(link.rules.length, "rule");
  if (field === "clicks") return "set by hand";
  if (field === "trashed_at" || typeof value === "boolean") return value ? "yes" : "no";
  if (field.endsWith("_at") && value) return dateTime(value);
  return [value ?? []].flat().join(", ") || "none";
}

/** @type {View} */
export function changesView(me) {
  /** @type {string[]} */
  let cursors = [];
  const list = loader(async (signal) => {
    const query = { newest_first: true, limit: PAGE_CHANGES + 1, cursor: cursors.at(-1) };
    /** @type {{changes: Change[]}} */
    const { changes } = await json("GET", `/changes${queryString(query)}`, { signal });
    if (changes.length === 0) return emptyState("No changes", "They appear here as they are made.");
    const next = changes.length > PAGE_CHANGES ? changes[PAGE_CHANGES - 1].cursor : null;
    const rows = changes.slice(0, PAGE_CHANGES).map(changeRow);
    return h("div", {}, table(["What", "Change", "By", "When", ""], rows), pager(cursors, next, goToPage));
  });
  /** @param {string[]} newCursors */
  async function goToPage(newCursors) {
    cursors = newCursors;
    await list.reload();
    window.scrollTo(0, 0);
  }
  const kept = me.history_seconds > 0 ? `in the last ${duration(me.history_seconds)}` : "is not recorded on this server";
  return cardPage(heading("Changes", `Who changed which link, key or domain ${kept}.`), list.element);
}

/** @param {Change} change */
function changeRow({ at, by, action, kind, domain, code, id, path, fields }) {
  const place = abridged([domain && hostName(domain), code ?? path].filter(Boolean).join("/"));
  const name = code !== null && domain && action !== "delete" ? h("a", { class: "name", href: pageOf({ code, domain }) }, place) : place;
  const done = kind === "session" ? (action === "create" ? "Signed in" : "Ended") : (ACTIONS[action] ?? action);
  return [
    h("bdi", { class: "name" }, id === null ? name : `${kind === "session" ? "Session of person" : "Key"} ${id}`),
    action === "edit" && fields.length > 0 ? `${done}: ${fields.map(labelOf).join(", ")}` : done,
    by === null ? muted("The server") : h("bdi", {}, by),
    h("span", { class: "whole" }, dateTime(at)),
    null,
  ];
}
