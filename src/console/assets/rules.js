// A link's rules.

/** @import { OrderedList } from "./ordered-list.js" */
/** @import { Link, Me, Rule, Values } from "./types.js" */

import { linkPath, send } from "./api.js";
import { changedConditions, conditionFields, describeConditions } from "./conditions.js";
import { h } from "./dom.js";
import { linesOf, textarea } from "./form.js";
import { capitalize } from "./format.js";
import { addButton, itemActions } from "./ordered-list.js";
import { mayChange } from "./roles.js";
import { address, table, titledCard } from "./widgets.js";

/** Null if there is nothing to show or to do. @param {Me} me @param {Link} link @param {string | null} etag @param {() => Promise<unknown>} reload */
export function rulesCard(me, link, etag, reload) {
  const editable = mayChange(me, link) && !link.trashed_at && link.redirect_status !== 410;
  if (!editable && link.rules.length === 0) return null;
  /** @type {OrderedList<Rule>} */
  const list = {
    noun: "rule",
    items: link.rules,
    put: (rules) => send("PATCH", linkPath(link), { body: { rules }, ifMatch: etag }),
    reload,
    fields,
    apply,
  };
  const rows = link.rules.map((rule, index) => [
    `${index + 1}. ${capitalize(describeConditions(rule.if).join(", and ") || "always")}`,
    targets(rule),
    editable && itemActions(list, index),
  ]);
  const about = "The first that holds decides. If none does, the link leads to its own URL.";
  return titledCard("Rules", about, editable && addButton(list), rows.length > 0 && table(["If", "Leads to", ""], rows));
}

/** @param {Rule} rule */
function targets({ url, split = [] }) {
  const total = split.reduce((sum, { weight }) => sum + weight, 0);
  const share = (/** @type {number} */ weight) => (weight / total).toLocaleString(undefined, { style: "percent", maximumSignificantDigits: 3 });
  return h("div", {}, url && address(url), ...split.map((target) => address(`${share(target.weight)} ${target.url}`)));
}

/** @param {Rule} [rule] */
function fields(rule) {
  const lines = rule?.split?.map(({ url, weight }) => `${url} ${weight}`).join("\n") ?? rule?.url ?? "";
  const hint = "To split the visits, put a URL on each line, and after it a space and its weight.";
  return [textarea("Leads to", "targets", lines, { rows: 2, required: true }, hint), h("div", { class: "grid" }, ...conditionFields(rule?.if))];
}

/** @param {Rule | undefined} rule @param {Values} touched @param {Values} values @returns {Rule} */
function apply(rule, touched, values) {
  const split = linesOf(values.targets).map((line) => {
    const [, url = line, weight = "1"] = /^(\S+)\s+(\d+)%?$/.exec(line) ?? [];
    return { url, weight: Number(weight) };
  });
  return { if: changedConditions(rule?.if, touched), ...(split.length === 1 ? { url: split[0]?.url } : { split }) };
}
