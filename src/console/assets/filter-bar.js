// The row of fields that narrows a list or a report. Its values are kept in the address.

/** @import { Child, Me, Query, TagPage } from "./types.js" */

import { amendAddress } from "./address.js";
import { json } from "./api.js";
import { fill, h, uniqueId } from "./dom.js";
import { checkbox, form, input, select } from "./form.js";
import { hostName } from "./format.js";
import { seesEveryOwner } from "./roles.js";

const TYPING_PAUSE_MS = 250;
const TAGS_SUGGESTED = 1000;
const TAG_FIELDS = ["tag", "also"];
const STATES = [
  ["", "All but the trash"],
  ["live", "Live"],
  ["scheduled", "Scheduled"],
  ["inactive", "Inactive"],
  ["expired", "Expired"],
  ["spent", "Used up"],
  ["blocked", "Blocked"],
  ["trashed", "In the trash"],
];

/** @type {Record<string, (me: Me, value: string) => Child>} */
const FIELDS = {
  q: (_, value) => input("Search", "q", { type: "search", value, placeholder: "Search endings, targets and titles" }),
  tag: (_, value) => input("Tag", "tag", { type: "search", value, placeholder: "Tag" }),
  owner: (me, value) => seesEveryOwner(me) && input("Owner", "owner", { type: "search", value, placeholder: "Owner" }),
  domain: (me, value) => me.domains.length > 1 && select("Domain", "domain", [["", "All domains"], ...me.domains.map((host) => [host, hostName(host)])], value),
  state: (_, value) => select("State", "state", STATES, value),
  sort: (_, value) => select("Order", "sort", [["", "Newest first"], ["clicks", "Most clicked first"]], value),
  target_host: (_, value) => input("Target’s host", "target_host", { type: "search", value, placeholder: "example.com" }),
  also: (_, value) => input("Second tag", "also", { type: "search", value }),
  key_id: (_, value) => input("Made with key", "key_id", { type: "number", min: 1, value, placeholder: "Its ID" }),
  first_day: (_, value) => input("Made from", "first_day", { type: "date", max: "9998-12-31", value }),
  last_day: (_, value) => input("Made until", "last_day", { type: "date", max: "9998-12-31", value }),
  with_history: (_, value) => h("div", { class: "checks" }, checkbox("Match earlier versions too", "with_history", value !== "")),
};

/**
 * @param {Me} me @param {URLSearchParams} parameters @param {string[]} shown the names of the fields
 * @param {() => unknown} changed @param {string[]} [folded] those of further fields, which are folded away
 */
export function filterBar(me, parameters, shown, changed, folded = []) {
  const names = [...shown, ...folded];
  /** @type {Query} */
  const filter = Object.fromEntries(names.map((name) => [name, parameters.get(name)]));
  const tags = tagSuggestions();
  let timer = 0;
  async function apply() {
    clearTimeout(timer);
    const typed = (/** @type {string} */ name) => String(new FormData(element).get(name) ?? "").trim();
    const known = TAG_FIELDS.some(typed) ? await tags.load() : [];
    if (!element.isConnected) return;
    for (const name of names) filter[name] = TAG_FIELDS.includes(name) ? spelledAsKnown(typed(name), known) : typed(name);
    amendAddress(filter);
    changed();
  }
  const fields = (/** @type {string[]} */ some) => some.flatMap((name) => FIELDS[name](me, filter[name] ?? "") || []);
  const more = h("details", { open: folded.some((name) => filter[name]) }, h("summary", {}, "More filters"), h("div", { class: "grid" }, ...fields(folded)));
  const element = form("filters", apply, ...fields(shown), folded.length > 0 && more, tags.element, h("button", { hidden: true }));
  element.setAttribute("role", "search");
  element.hidden = !element.querySelector(".field");
  element.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(apply, TYPING_PAUSE_MS);
  });
  for (const control of TAG_FIELDS.flatMap((name) => element.querySelector(`[name="${name}"]`) ?? [])) {
    control.setAttribute("list", tags.element.id);
    control.addEventListener("focus", tags.load);
  }
  return { element, filter };
}

/** The tags in use, most used first. That takes a pass over all links, so they are read once, when they are needed. */
function tagSuggestions() {
  const element = h("datalist", { id: uniqueId() });
  /** @type {Promise<string[]> | undefined} */
  let loading;
  async function read() {
    /** @type {Pick<TagPage, "tags">} */
    const { tags } = await json("GET", "/tags").catch(() => ({ tags: [] }));
    const names = tags.toSorted((a, b) => b.links - a.links).map((tag) => tag.name);
    fill(element, ...names.slice(0, TAGS_SUGGESTED).map((value) => h("option", { value })));
    return names;
  }
  return { element, load: () => (loading ??= read()) };
}

/** The API tells tags apart by case, which people do not remember. @param {string} typed @param {string[]} known */
function spelledAsKnown(typed, known) {
  return known.includes(typed) ? typed : (known.find((tag) => tag.toLowerCase() === typed.toLowerCase()) ?? typed);
}
