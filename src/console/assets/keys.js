// API keys: admins make and revoke them.

/** @import { Key, Me, Values, View } from "./types.js" */

import { json, send } from "./api.js";
import { confirmDialog, formDialog, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { changes, input, select, timeInput } from "./form.js";
import { dateTime, day, hostName, number } from "./format.js";
import { isAdmin } from "./roles.js";
import { sessionsCard } from "./sessions.js";
import { badge, button, cardPage, copy, heading, loader, table, toast } from "./widgets.js";

const LAST_ADMIN = " It is the last admin key, so nobody can manage keys or domains until the server is restarted and makes a new one.";
const ROLES = [
  ["writer", "Writer: makes and changes its owner’s links"],
  ["reader", "Reader: sees its owner’s links"],
  ["editor", "Editor: changes and blocks every link"],
  ["auditor", "Auditor: sees everything"],
  ["metrics", "Metrics: reads only the metrics"],
  ["admin", "Admin: does everything"],
];

/** @type {View} */
export function keysView(me) {
  const list = loader(async (signal) => {
    /** @type {{keys: Key[]}} */
    const { keys } = await json("GET", "/keys", { signal });
    const admins = keys.filter(isWorkingAdmin).length;
    const rows = keys.map((key) => row(me, key, isWorkingAdmin(key) && admins === 1 && !me.session, list.reload));
    return table(["Owner", "Role", "ID", "Links a minute", "Domains", "Made", "Expires", ""], rows);
  });
  const add = isAdmin(me) && button("New key", () => create(list.reload), { icon: "plus", kind: "primary" });
  const page = cardPage(heading("Keys", "A key lets a person or a program in. Keys of one owner share their links.", add), list.element);
  page.append(sessionsCard(me));
  return page;
}

/** @param {Key} key */
const hasExpired = (key) => key.expires_at !== null && Date.parse(key.expires_at) <= Date.now();

/** @param {Key} key */
const isWorkingAdmin = (key) => key.role === "admin" && !hasExpired(key);

/** @param {Me} me @param {Key} key @param {boolean} isLastAdmin @param {() => unknown} reload */
function row(me, key, isLastAdmin, reload) {
  const own = key.id === me.key_id;
  return [
    h("div", { class: "line" }, h("bdi", { class: "name" }, key.owner), key.name && h("bdi", { class: "muted" }, key.name), own && badge("You", "good")),
    badge(key.role),
    h("span", { class: "whole" }, String(key.id)),
    key.rate === null ? "No limit" : number(key.rate),
    key.domains === null ? "All" : h("span", { class: "hosts" }, key.domains.map(hostName).join(", ") || "None"),
    h("span", { class: "whole" }, day(key.created_at)),
    hasExpired(key) ? badge("Expired", "warn") : h("span", { class: "whole" }, key.expires_at ? dateTime(key.expires_at) : "Never"),
    isAdmin(me) && button("Revoke", () => revoke(key, own, isLastAdmin, reload), { kind: "quiet" }),
  ];
}

/** @param {() => unknown} reload */
function create(reload) {
  /** @param {Values} values */
  async function submit(values) {
    /** @type {{key: string}} */
    const { key } = await json("POST", "/keys", { body: changes({}, values) });
    dialog.close();
    showNewKey(key);
    reload();
  }
  const { dialog } = formDialog(
    { title: "New key", verb: "Make key" },
    submit,
    input("Owner", "owner", { required: true }, "A person, a team or a program."),
    input("Name", "name", {}, "Who or what uses it. Its changes are signed with this."),
    select("Role", "role", ROLES),
    timeInput("Expires", "expires_at"),
    input("Links a minute", "rate", { type: "number", min: 1, placeholder: "No limit" }),
    input("Domains", "domains", { "data-list": true, placeholder: "All" }, "Where it may make links, with commas between."),
  );
}

/** @param {string} key */
function showNewKey(key) {
  const copyButton = button("Copy", () => copy(key), { icon: "copy" });
  const warning = h("p", {}, "Copy it now. The server keeps only its hash, so it cannot be shown again.");
  const secret = h("div", { class: "result" }, h("code", {}, key), copyButton);
  openDialog("Your new key", h("div", {}, warning, secret));
  copyButton.focus();
}

/** @param {Key} key @param {boolean} own @param {boolean} isLastAdmin @param {() => unknown} reload */
function revoke(key, own, isLastAdmin, reload) {
  const which = own ? "You are signed in with this key. It" : `This key of ${key.owner}`;
  const consequence = `${which} will stop working at once. Its links stay live.${isLastAdmin ? LAST_ADMIN : ""}`;
  confirmDialog({ title: "Revoke this key?", verb: "Revoke", consequence }, async () => {
    await send("DELETE", `/keys/${key.id}`);
    toast("Revoked.");
    reload();
  });
}
