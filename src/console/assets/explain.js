// The box that says what a visitor to an address would get, and why.

/** @import { Child, Explanation, Query, Values } from "./types.js" */

import { json, queryString } from "./api.js";
import { fill, h } from "./dom.js";
import { form, input, timeInput } from "./form.js";
import { shortName } from "./format.js";
import { pageOf, stateBadge } from "./link-parts.js";
import { titledCard } from "./widgets.js";

/** @type {Record<Explanation["by"], string>} */
const CAUSES = {
  link: "A link answers.",
  rule: "Rule # of a link answers.",
  pattern: "Pattern # answers.",
  file: "One of the domain’s files answers.",
  root_url: "The domain’s front page answers.",
  not_found_url: "The domain’s address for unknown links answers.",
  server: "The server keeps this path for itself.",
  nothing: "Nothing is at this address.",
  hidden: "None of your links is at this address.",
};

/** @param {string} url the address to start with */
export function explainCard(url) {
  const result = h("div", { role: "status" });
  /** @param {Values} values */
  async function submit(values) {
    fill(result);
    fill(result, describe(await json("GET", `/explain${queryString(/** @type {Query} */ (values))}`)));
  }
  const visitor = [
    input("User agent", "user_agent"),
    input("Language", "language", { placeholder: "de-AT" }),
    input("Country", "country", { placeholder: "NO" }),
    input("IP address", "address"),
    timeInput("Time", "at"),
  ];
  const address = input("Address", "url", { value: url, inputmode: "url", required: true });
  const element = form(
    "stack",
    submit,
    h("div", { class: "shorten" }, address, h("button", { class: "button" }, "Explain")),
    h("details", {}, h("summary", {}, "The visitor"), h("div", { class: "grid" }, ...visitor)),
  );
  return titledCard("Explain an address", "No click is counted.", null, h("div", { class: "padded" }, element, result));
}

/** @param {Explanation} explanation @returns {Child} */
function describe({ by, status, location, index, link, pattern }) {
  const cause = CAUSES[by].replace("#", String((index ?? 0) + 1));
  return h(
    "div",
    { class: "result explanation" },
    status !== null && h("p", {}, h("b", {}, String(status)), location && ` ${location}`),
    h(
      "div",
      { class: "line" },
      cause,
      pattern && h("code", {}, pattern.path ?? pattern.regex),
      link && h("a", { href: pageOf(link) }, shortName(link)),
      link && stateBadge(link),
    ),
  );
}
