// The row of fields that narrows a list or a report. Its values are kept in the address.

/** @import { Child, Me, Query } from "./types.js" */

import { amendAddress } from "./address.js";
import { h } from "./dom.js";
import { form, input, select } from "./form.js";
import { seesEveryOwner } from "./roles.js";

const TYPING_PAUSE_MS = 250;

/** @type {Record<string, (me: Me, value: string) => Child>} */
const FIELDS = {
  q: (_, value) => input("Search", "q", { type: "search", value, placeholder: "Search endings, targets and titles" }),
  tag: (_, value) => input("Tag", "tag", { type: "search", value, placeholder: "Tag" }),
  owner: (me, value) => seesEveryOwner(me) && input("Owner", "owner", { type: "search", value, placeholder: "Owner" }),
  domain: (me, value) => me.domains.length > 1 && select("Domain", "domain", [["", "All domains"], ...me.domains.map((host) => [host, host])], value),
};

/** @param {Me} me @param {URLSearchParams} parameters @param {string[]} names of the fields @param {() => unknown} changed */
export function filterBar(me, parameters, names, changed) {
  /** @type {Query} */
  const filter = Object.fromEntries(names.map((name) => [name, parameters.get(name)]));
  let timer = 0;
  async function apply() {
    clearTimeout(timer);
    if (!element.isConnected) return;
    const data = new FormData(element);
    for (const name of names) filter[name] = String(data.get(name) ?? "").trim();
    amendAddress(filter);
    changed();
  }
  const fields = names.flatMap((name) => FIELDS[name](me, filter[name] ?? "") || []);
  const element = form("filters", apply, ...fields, h("button", { hidden: true }));
  element.setAttribute("role", "search");
  element.hidden = fields.length === 0;
  element.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(apply, TYPING_PAUSE_MS);
  });
  return { element, filter };
}
