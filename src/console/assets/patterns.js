// A domain's patterns.

/** @import { OrderedList } from "./ordered-list.js" */
/** @import { Me, Pattern, Values } from "./types.js" */

import { domainPath, readVersion, send } from "./api.js";
import { changedConditions, conditionFields, describeConditions, queryLines, queryOf } from "./conditions.js";
import { fill, h } from "./dom.js";
import { checkbox, input, select, textarea } from "./form.js";
import { number } from "./format.js";
import { replyFields } from "./link-fields.js";
import { addButton, itemActions } from "./ordered-list.js";
import { isAdmin } from "./roles.js";
import { address, badge, button, loader, muted, table, titledCard } from "./widgets.js";

/** A domain may have 10,000, which a browser would take seconds to draw. */
const ROWS_AT_A_TIME = 100;

const KINDS = [
  ["path", "A path with :name and *"],
  ["regex", "A regular expression"],
];

/** @param {Me} me @param {string} host */
export function patternsCard(me, host) {
  const path = domainPath(host, "/patterns");
  let [wanted, shown] = ["", ROWS_AT_A_TIME];
  const card = loader(async (signal) => {
    /** @type {{value: {patterns: Pattern[]}, etag: string | null}} */
    const { value, etag } = await readVersion(path, signal);
    /** @type {OrderedList<Pattern>} */
    const list = {
      noun: "pattern",
      items: value.patterns,
      put: (patterns) => send("PUT", path, { body: { patterns }, ifMatch: etag }),
      reload: card.reload,
      fields,
      apply,
    };
    const rows = h("div");
    function draw() {
      const found = [...list.items.entries()].filter(([, it]) => `${it.path ?? it.regex} ${it.url}`.toLowerCase().includes(wanted.toLowerCase()));
      const cells = found.slice(0, shown).map(([index, pattern]) => [...row(pattern, index), isAdmin(me) && itemActions(list, index)]);
      const more = found.length > shown && button("Show more", () => redraw(wanted, shown + ROWS_AT_A_TIME));
      const count = list.items.length > 0 && h("div", { class: "pager" }, muted(`${number(cells.length)} of ${number(list.items.length)}`), more);
      fill(rows, cells.length > 0 && table(["Matches", "Leads to", "Status", "Hits", ""], cells), count);
    }
    /** @param {string} text @param {number} count */
    function redraw(text, count) {
      [wanted, shown] = [text, count];
      draw();
    }
    draw();
    const oninput = (/** @type {Event} */ { target }) => redraw(/** @type {HTMLInputElement} */ (target).value, ROWS_AT_A_TIME);
    const search = input("Search patterns", "search", { type: "search", placeholder: "Search", value: wanted, oninput });
    const about = "They are tried in order when no link matches.";
    return titledCard("Patterns", about, isAdmin(me) && addButton(list), list.items.length > 0 && h("div", { class: "filters" }, search), rows);
  });
  return card.element;
}

/** @param {Pattern} pattern @param {number} index */
function row(pattern, index) {
  const query = queryLines(pattern.query).join("&");
  const source = h("code", {}, pattern.path ?? pattern.regex, query && `?${query}`);
  const notes = [pattern.regex !== undefined && "regex", pattern.sync && `synced: ${pattern.sync}`, ...describeConditions(pattern.if)];
  return [
    h("div", { class: "line" }, `${index + 1}.`, source, ...notes.map((note) => note && badge(note))),
    pattern.url ? address(pattern.url) : muted("Gone"),
    String(pattern.redirect_status),
    h("span", { class: "whole" }, number(pattern.hits ?? 0)),
  ];
}

/** @param {Pattern} [pattern] */
function fields(pattern) {
  const queryHint = "All that the request must have, one on each line: name=value, or name=:name to capture it.";
  return [
    input("Matches", "source", { value: pattern?.path ?? pattern?.regex, placeholder: "/blog/:year/*", required: true }),
    input("Leads to", "url", { value: pattern?.url, inputmode: "url" }, "With :name and :splat for a path, or $1 for a regular expression."),
    h(
      "div",
      { class: "grid" },
      select("Written as", "kind", KINDS, pattern?.regex === undefined ? "path" : "regex"),
      ...replyFields(pattern),
      h("div", { class: "checks" }, checkbox("Pass the visitor’s query on", "forward_query", pattern?.forward_query)),
    ),
    h(
      "details",
      { open: Boolean(pattern?.if ?? pattern?.query) },
      h("summary", {}, "Conditions"),
      h(
        "div",
        { class: "grid" },
        ...conditionFields(pattern?.if),
        textarea("Whole query", "whole_query", queryLines(pattern?.query).join("\n"), { rows: 1 }, queryHint),
      ),
    ),
  ];
}

/** @param {Pattern | undefined} pattern @param {Values} touched @param {Values} values @returns {Pattern} */
function apply(pattern, touched, values) {
  const query = Object.entries(queryOf(values.whole_query)).map(([name, value]) => [name, value === true ? "" : value]);
  return {
    // The form trims spaces, which may be part of an expression.
    [String(values.kind)]: "source" in touched ? values.source : (pattern?.path ?? pattern?.regex),
    query: "whole_query" in touched ? Object.fromEntries(query) : pattern?.query,
    if: changedConditions(pattern?.if, touched),
    url: values.url ? String(values.url) : undefined,
    redirect_status: Number(values.redirect_status),
    forward_query: Boolean(values.forward_query),
    query_merge: String(values.query_merge),
    sync: pattern?.sync,
  };
}
