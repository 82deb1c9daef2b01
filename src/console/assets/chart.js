// Bar charts, made of plain elements so that they follow the page's width and colours.

/** @import { Point } from "./types.js" */

import { fill, h } from "./dom.js";
import { compact, counted, number } from "./format.js";
import { button } from "./widgets.js";

const GRID_STEPS = 4;
const AXIS_LABELS = 5;
const RANKING_ROWS = 5;
/** More would be too thin to see or touch on a phone. */
const COLUMNS_MAX = 62;

/** @type {Record<"hour" | "day", Record<"axis" | "full", Intl.DateTimeFormatOptions>>} */
const DATES = {
  hour: { axis: { hour: "numeric" }, full: { weekday: "short", hour: "numeric", minute: "2-digit" } },
  day: { axis: { month: "short", day: "numeric" }, full: { weekday: "short", month: "short", day: "numeric" } },
};

/** Clicks over time, with bots stacked on people. @param {Point[]} points @param {"hour" | "day"} interval */
export function timeChart(points, interval) {
  const { axis, full } = DATES[interval];
  const series = inColumns(points, interval === "day" ? 7 : 3);
  const step = gridStep(Math.max(...series.map((point) => point.humans + point.bots)));
  const every = Math.ceil(series.length / AXIS_LABELS);
  /** @param {Column} column */
  const words = ({ at, width, humans, bots }) =>
    `${width > 1 ? `${counted(width, interval)} from ` : ""}${new Date(at).toLocaleString(undefined, full)}: ${number(humans)} by people, ${number(bots)} by bots`;
  const columns = series.map((point, index) => {
    const labelled = index % every === Math.floor(every / 2);
    return h(
      "div",
      { class: "column", "data-at": point.at },
      bar("bots", point.bots / (step * GRID_STEPS)),
      bar("humans", point.humans / (step * GRID_STEPS)),
      labelled && h("span", { class: "tick" }, new Date(point.at).toLocaleString(undefined, axis)),
    );
  });
  const levels = Array.from({ length: GRID_STEPS + 1 }, (_, level) => compact(step * (GRID_STEPS - level)));
  const grid = h("div", { class: "levels" }, ...levels.map((level) => h("div", {}, h("span", {}, level))));
  const label = "Clicks over time. The left and right arrow keys step through it.";
  const plot = h("div", { class: "plot", tabindex: 0, role: "img", "aria-label": label }, ...columns);
  plot.classList.toggle("dense", series.length > 40);
  const readout = columnPicker(plot, columns, series.map(words));
  return h("figure", { class: "chart" }, readout, h("div", { class: "frame" }, grid, plot));
}

/** @typedef {Point & {width: number}} Column so many points, added up */

/** Gives each point a column or, if they are too many, each multiple of `unit` points. @param {Point[]} points @param {number} unit @returns {Column[]} */
function inColumns(points, unit) {
  const width = points.length > COLUMNS_MAX ? unit * Math.ceil(points.length / unit / COLUMNS_MAX) : 1;
  const columns = [];
  // From the end, so that it is the oldest column that may be narrower.
  for (let end = points.length; end > 0; end -= width) {
    const own = points.slice(Math.max(0, end - width), end);
    const sum = (/** @type {"humans" | "bots"} */ kind) => own.reduce((total, point) => total + point[kind], 0);
    columns.unshift({ at: own[0].at, width: own.length, humans: sum("humans"), bots: sum("bots") });
  }
  return columns;
}

/** Returns the smallest round distance between grid lines at which `most` fits. @param {number} most */
function gridStep(most) {
  const least = Math.max(1, most / GRID_STEPS);
  const unit = 10 ** Math.floor(Math.log10(least));
  const steps = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].map((factor) => factor * unit);
  return steps.find((step) => step >= least && Number.isInteger(step)) ?? 10 * unit;
}

/** @param {string} kind @param {number} share of the full length */
function bar(kind, share) {
  const element = share > 0 ? h("div", { class: `bar ${kind}` }) : null;
  element?.style.setProperty("--share", String(share));
  return element;
}

/**
 * Lets a pointer or the arrow keys pick a column, and returns the caption that reads it out.
 * @param {HTMLElement} plot @param {HTMLElement[]} columns @param {string[]} captions
 */
function columnPicker(plot, columns, captions) {
  const last = columns.length - 1;
  const readout = h("figcaption", { "aria-live": "polite" }, captions[last]);
  let picked = last;
  /** @param {number} index */
  function pick(index) {
    columns[picked]?.classList.remove("picked");
    picked = Math.min(Math.max(index, 0), last);
    columns[picked]?.classList.add("picked");
    fill(readout, captions[picked]);
  }
  columns.forEach((column, index) => column.addEventListener("pointerenter", () => pick(index)));
  plot.addEventListener("focus", () => pick(picked));
  plot.addEventListener("keydown", (event) => {
    const index = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: last }[event.key];
    if (index === undefined) return;
    event.preventDefault();
    pick(index);
  });
  return readout;
}

/** A list by size, largest first. @param {string} title @param {{label: string | Node, clicks: number}[]} entries */
export function ranking(title, entries) {
  const most = Math.max(1, ...entries.map((entry) => entry.clicks));
  const rows = entries.map(({ label, clicks }) => {
    const name = h("bdi", { title: typeof label === "string" && label }, label);
    return h("li", {}, bar("share", clicks / most), name, h("span", {}, number(clicks)));
  });
  const list = h("ol", { tabindex: -1 }, ...rows.slice(0, RANKING_ROWS));
  function showAll() {
    fill(list, ...rows);
    list.focus();
    more.remove();
  }
  const more = button(`Show all ${rows.length}`, showAll, { kind: "quiet" });
  return h(
    "section",
    { class: "card padded ranking", "aria-label": title },
    h("h2", {}, title),
    rows.length > 0 ? list : h("p", { class: "muted" }, "Nothing recorded."),
    rows.length > RANKING_ROWS && more,
  );
}
