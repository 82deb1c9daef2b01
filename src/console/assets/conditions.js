// The conditions of a rule or a pattern: as form fields, and in words.

/** @import { Conditions, Values } from "./types.js" */

import { input, linesOf, textarea, timeInput } from "./form.js";
import { dateTime } from "./format.js";

/** @type {{name: "device" | "browser" | "country" | "language" | "network", label: string, example: string}[]} */
const LISTS = [
  { name: "device", label: "Devices", example: "ios, android, mobile, desktop" },
  { name: "browser", label: "Browsers", example: "Firefox, Safari" },
  { name: "country", label: "Countries", example: "NO, SE" },
  { name: "language", label: "Languages", example: "de, pt-BR" },
  { name: "network", label: "Networks", example: "192.0.2.0/24" },
];

/** @param {Record<string, string | true>} [query] */
export function queryLines(query = {}) {
  return Object.entries(query).map(([name, value]) => (value === true ? name : `${name}=${value}`));
}

/** The opposite of `queryLines`. @param {unknown} text @returns {Record<string, string | true>} */
export function queryOf(text) {
  const pairs = linesOf(text).map((line) => {
    const at = line.indexOf("=");
    return at < 0 ? [line, true] : [line.slice(0, at), line.slice(at + 1)];
  });
  return Object.fromEntries(pairs);
}

/** @param {Conditions} [conditions] */
export function conditionFields(conditions = {}) {
  const lists = LISTS.map(({ name, label, example }) =>
    input(label, name, { value: conditions[name]?.join(", "), "data-list": true, placeholder: "Any" }, `Such as ${example}`),
  );
  const hint = "One on each line: name=value, or a name alone for any value.";
  return [
    ...lists,
    textarea("Query parameters", "query", queryLines(conditions.query).join("\n"), { rows: 1 }, hint),
    timeInput("From", "after", conditions.after),
    timeInput("Until", "before", conditions.before),
  ];
}

/**
 * Applies the fields that were touched. The others keep what a form cannot hold, such as a time's seconds.
 * @param {Conditions | undefined} conditions @param {Values} touched
 * @returns {Conditions | undefined}
 */
export function changedConditions(conditions, touched) {
  /** @type {Values} */
  const changed = { ...conditions };
  for (const name of [...LISTS.map((list) => list.name), "query", "after", "before"]) {
    if (name in touched) changed[name] = name === "query" && touched.query ? queryOf(touched.query) : touched[name];
  }
  const kept = Object.entries(changed).filter(([, value]) => value !== null);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** One phrase for each condition. @param {Conditions} [conditions] */
export function describeConditions(conditions = {}) {
  return [
    ...LISTS.flatMap(({ name }) => (conditions[name] ? `${name} ${conditions[name].join(" or ")}` : [])),
    ...queryLines(conditions.query).map((line) => `query has ${line}`),
    ...(conditions.after ? [`from ${dateTime(conditions.after)}`] : []),
    ...(conditions.before ? [`until ${dateTime(conditions.before)}`] : []),
  ];
}
