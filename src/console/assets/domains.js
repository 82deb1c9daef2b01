// Domains: admins add, change and remove them.

/** @import { Domain, Me, Values, View } from "./types.js" */

import { ApiError, json, send } from "./api.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { h } from "./dom.js";
import { changes, input } from "./form.js";
import { isAdmin } from "./roles.js";
import { badge, button, cardPage, heading, iconButton, loader, table, toast } from "./widgets.js";

/** @param {string} host */
const pathOf = (host) => `/domains/${encodeURIComponent(host)}`;

/** @param {AbortSignal} [signal] @returns {Promise<{domains: Domain[]}>} */
const fetchDomains = (signal) => json("GET", "/domains", { signal });

/** @type {View} */
export function domainsView(me) {
  const list = loader(async (signal) => {
    const { domains } = await fetchDomains(signal);
    // The other views offer these to choose from.
    Object.assign(me, await json("GET", "/me", { signal }));
    const rows = domains.map((domain) => row(me, domain, list.reload));
    return table(["Domain", "Front page", "Unknown links", "Other names", ""], rows);
  });
  const add = isAdmin(me) && button("Add domain", () => create(list.reload), { icon: "plus", kind: "primary" });
  return cardPage(heading("Domains", "Each domain has links of its own. Point its DNS at this server.", add), list.element);
}

/** @param {Me} me @param {Domain} domain @param {() => unknown} reload */
function row(me, domain, reload) {
  const unset = (/** @type {string} */ text) => h("span", { class: "muted" }, text);
  const address = (/** @type {string} */ url) => h("span", { class: "address", title: url }, url);
  const actions = h(
    "div",
    { class: "actions" },
    iconButton("Edit", () => edit(domain, reload), { icon: "edit" }),
    !domain.default && iconButton("Remove", () => remove(domain, reload), { icon: "trash" }),
  );
  return [
    h("div", { class: "line" }, h("span", { class: "name" }, domain.host), domain.default && badge("Default", "good")),
    domain.root_url ? address(domain.root_url) : unset("Built in"),
    domain.not_found_url ? address(domain.not_found_url) : unset("404 page"),
    domain.other_hosts.length > 0 ? h("span", { class: "hosts" }, domain.other_hosts.join(", ")) : unset("None"),
    isAdmin(me) && actions,
  ];
}

/** @param {Domain} [domain] */
function settingFields(domain) {
  const others = { value: domain?.other_hosts.join(", "), "data-list": true };
  return [
    input("Front page", "root_url", { value: domain?.root_url, inputmode: "url" }, "Where the bare domain leads."),
    input("Unknown links", "not_found_url", { value: domain?.not_found_url, inputmode: "url" }, "Where unknown and ended links lead."),
    input("Other names", "other_hosts", others, "Hosts that serve the same links, with commas between."),
  ];
}

/** @param {() => unknown} reload */
function create(reload) {
  /** @param {Values} values */
  async function submit({ host, ...settings }) {
    // PUT would replace the settings of a domain that is there already.
    const ascii = URL.canParse(`http://${host}`) && new URL(`http://${host}`).hostname;
    if ((await fetchDomains()).domains.some((domain) => domain.host === ascii)) {
      throw new ApiError(409, "This domain is already here.", "host");
    }
    await send("PUT", pathOf(String(host)), { body: changes({}, settings) });
    toast("Added.");
    reload();
  }
  const host = input("Domain", "host", { required: true, placeholder: "go.example.com" });
  formDialog({ title: "Add a domain", verb: "Add" }, submit, host, ...settingFields());
}

/** @param {Domain} domain @param {() => unknown} reload */
function edit(domain, reload) {
  /** @param {Values} values */
  async function submit(values) {
    await send("PATCH", pathOf(domain.host), { body: changes({ ...domain }, values) });
    toast("Saved.");
    reload();
  }
  formDialog({ title: `Edit ${domain.host}`, verb: "Save" }, submit, ...settingFields(domain));
}

/** @param {Domain} domain @param {() => unknown} reload */
function remove(domain, reload) {
  const consequence = `${domain.host} and its settings will be removed. That works only once it has no links.`;
  confirmDialog({ title: "Remove this domain?", verb: "Remove", consequence }, async () => {
    await send("DELETE", pathOf(domain.host));
    toast("Removed.");
    reload();
  });
}
