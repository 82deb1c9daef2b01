// Domains: admins add, change and remove them.

/** @import { Domain, Me, Values, View } from "./types.js" */

import { ApiError, domainPath, isStale, json, queryString, readVersion, send } from "./api.js";
import { confirmDialog, formDialog, ifStillWanted } from "./dialog.js";
import { h } from "./dom.js";
import { changes, input } from "./form.js";
import { hostName, useUnicodeHosts } from "./format.js";
import { isAdmin } from "./roles.js";
import { address, badge, button, cardPage, heading, iconButton, loader, muted, table, toast } from "./widgets.js";

/** @type {View} */
export function domainsView(me) {
  const list = loader(async (signal) => {
    /** @type {{domains: Domain[]}} */
    const { domains } = await json("GET", "/domains", { signal });
    // The other views offer these to choose from.
    Object.assign(me, await json("GET", "/me", { signal }));
    useUnicodeHosts(me.unicode_hosts);
    const rows = domains.map((domain) => row(me, domain, list.reload));
    return table(["Domain", "Front page", "Unknown links", "Other names", ""], rows);
  });
  const add = isAdmin(me) && button("Add domain", () => create(list.reload), { icon: "plus", kind: "primary" });
  return cardPage(heading("Domains", "Each domain has links, patterns and files of its own. Point its DNS at this server.", add), list.element);
}

/** @param {Me} me @param {Domain} domain @param {() => unknown} reload */
function row(me, domain, reload) {
  const name = h("a", { class: "name", href: `#/domain${queryString({ host: domain.host })}`, title: domain.host }, hostName(domain.host));
  const actions = h(
    "div",
    { class: "actions" },
    iconButton("Edit", () => edit(domain, reload), { icon: "edit" }),
    !domain.default && iconButton("Remove", () => remove(domain, reload), { icon: "trash" }),
  );
  return [
    h("div", { class: "line" }, name, domain.default && badge("Default", "good")),
    domain.root_url ? address(domain.root_url) : muted("Built in"),
    domain.not_found_url ? address(domain.not_found_url) : muted("404 page"),
    domain.other_hosts.length > 0 ? h("span", { class: "hosts" }, domain.other_hosts.map(hostName).join(", ")) : muted("None"),
    isAdmin(me) && actions,
  ];
}

/** @param {Domain} [domain] */
function settingFields(domain) {
  const others = { value: domain?.other_hosts.join(", "), "data-list": true };
  const cache = { type: "number", min: 0, value: domain?.cache_seconds, placeholder: "The server’s default" };
  return [
    input("Front page", "root_url", { value: domain?.root_url, inputmode: "url" }, "Where the bare domain leads."),
    input("Unknown links", "not_found_url", { value: domain?.not_found_url, inputmode: "url" }, "Where unknown and ended links lead."),
    input("Other names", "other_hosts", others, "Hosts that serve the same links, with commas between. *.example.com stands for all below it."),
    input("Cache for", "cache_seconds", cache, "For how many seconds anyone may cache its 301s and 308s."),
  ];
}

/** @param {() => unknown} reload */
function create(reload) {
  /** @param {Values} values */
  async function submit({ host, ...settings }) {
    await send("PUT", domainPath(String(host)), { body: changes({}, settings), onlyNew: true }).catch((error) => {
      throw isStale(error) ? new ApiError(409, "This domain is already here.", "host") : error;
    });
    toast("Added.");
    reload();
  }
  const host = input("Domain", "host", { required: true, placeholder: "go.example.com" });
  formDialog({ title: "Add a domain", verb: "Add" }, submit, host, ...settingFields());
}

/** @param {Domain} listed @param {() => unknown} reload */
async function edit(listed, reload) {
  /** @type {{value: Domain, etag: string | null} | null} */
  const current = await ifStillWanted(readVersion(domainPath(listed.host)));
  if (!current) return;
  const { value: domain, etag } = current;
  /** @param {Values} values */
  async function submit(values) {
    await send("PATCH", domainPath(domain.host), { body: changes({ ...domain }, values), ifMatch: etag });
    toast("Saved.");
    reload();
  }
  formDialog({ title: `Edit ${hostName(domain.host)}`, verb: "Save" }, submit, ...settingFields(domain));
}

/** @param {Domain} domain @param {() => unknown} reload */
function remove(domain, reload) {
  const consequence = `${hostName(domain.host)} will be removed, with its settings, patterns and files. That works only once it has no links.`;
  confirmDialog({ title: "Remove this domain?", verb: "Remove", consequence }, async () => {
    await send("DELETE", domainPath(domain.host));
    toast("Removed.");
    reload();
  });
}
