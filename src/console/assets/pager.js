// The buttons that turn the pages of a list.

import { h, icon } from "./dom.js";
import { number } from "./format.js";
import { button } from "./widgets.js";

/**
 * @param {string[]} cursors those that led to this page @param {string | null} next
 * @param {(cursors: string[]) => unknown} goToPage @param {string[]} [labels] of the way back, and of the way on
 */
export function pager(cursors, next, goToPage, labels = ["Newer", "Older"]) {
  if (cursors.length === 0 && !next) return null;
  const back = button(labels[0], () => goToPage(cursors.slice(0, -1)), { icon: "back" });
  const on = button(labels[1], () => next && goToPage([...cursors, next]));
  on.append(icon("next"));
  back.disabled = cursors.length === 0;
  on.disabled = !next;
  const place = h("span", { class: "muted" }, `Page ${number(cursors.length + 1)}`);
  return h("nav", { class: "pager", "aria-label": "Pages" }, back, place, on);
}
