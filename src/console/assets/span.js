// The span of time that a report covers: the last few days, or any dates. It is kept in the address.

/** @import { Query } from "./types.js" */

import { amendAddress, readAddress } from "./address.js";
import { h } from "./dom.js";
import { input } from "./form.js";
import { localInput, timeZone } from "./format.js";

const DAY_MS = 86_400_000;
/** Up to this many days are charted by the hour. */
const HOURLY_MAX_DAYS = 2;
const USUAL_DAYS = 30;
const PRESETS = [
  { label: "24 hours", days: 1 },
  { label: "7 days", days: 7 },
  { label: "30 days", days: 30 },
  { label: "90 days", days: 90 },
  { label: "Year", days: 365 },
];

/** The span last chosen, for a view whose address names none. @type {Query} */
let lastChosen = {};

/** @param {Date} time */
const dateOf = (time) => localInput(time.toISOString()).slice(0, 10);

/** The start of so many whole local days, or of 24 whole hours, that end with the present one. @param {number} days */
function startOfLast(days) {
  const from = new Date();
  if (days === 1) {
    from.setHours(from.getHours() - 23, 0, 0, 0);
  } else {
    from.setDate(from.getDate() - days + 1);
    from.setHours(0, 0, 0, 0);
  }
  return from;
}

/** @param {() => unknown} changed @param {number} [maxDays] the longest preset to offer */
export function spanPicker(changed, maxDays = Infinity) {
  const { parameters } = readAddress();
  const named = { days: parameters.get("days"), from: parameters.get("from"), to: parameters.get("to") };
  let chosen = named.days || named.from || named.to ? named : lastChosen;
  lastChosen = chosen;
  const presets = PRESETS.filter(({ days }) => days <= maxDays);
  const presetDays = () => (chosen.from || chosen.to ? null : (presets.find(({ days }) => String(days) === chosen.days)?.days ?? USUAL_DAYS));

  const radios = presets.map(({ days }) => h("input", { type: "radio", name: "span", onchange: () => choose({ days: String(days) }) }));
  const fields = [input("From", "from", { type: "date", max: "9999-12-29" }), input("To", "to", { type: "date", max: "9999-12-29" })];
  const [from, to] = fields.flatMap((field) => field.querySelector("input") ?? []);
  const dates = h("div", { class: "dates" }, ...fields);
  // A year is typed digit by digit, and is in the first millennium until its last.
  dates.addEventListener("change", () => from.value >= "1970" && to.value >= "1970" && choose({ from: from.value, to: to.value }));

  /** @param {Query} span */
  function choose(span) {
    chosen = lastChosen = span;
    show();
    changed();
  }
  function show() {
    const days = presetDays();
    radios.forEach((radio, index) => (radio.checked = presets[index].days === days));
    const values = days ? [dateOf(startOfLast(days)), dateOf(new Date())] : [chosen.from, chosen.to];
    [from, to].forEach((field, index) => field.value === values[index] || (field.value = values[index] ?? ""));
    amendAddress(days ? { days: String(days), from: null, to: null } : { ...chosen, days: null });
  }
  /** @returns {{from: Query[string], to: Query[string], tz: string, interval: "hour" | "day"}} */
  function query() {
    const days = presetDays();
    if (days) return { from: startOfLast(days).toISOString(), to: null, tz: timeZone, interval: days === 1 ? "hour" : "day" };
    const isShort = Date.parse(chosen.to ?? "") - Date.parse(chosen.from ?? "") < HOURLY_MAX_DAYS * DAY_MS;
    return { from: chosen.from, to: chosen.to, tz: timeZone, interval: isShort ? "hour" : "day" };
  }
  show();
  const choices = presets.map(({ label }, index) => h("label", {}, radios[index], h("span", {}, label)));
  const segments = h("div", { class: "segments", role: "radiogroup", "aria-label": "Span of time" }, ...choices);
  return { element: h("div", { class: "span" }, segments, dates), query };
}
