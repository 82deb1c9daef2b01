// Small parts that every view uses: buttons, notices, and the loading, empty and error states.

/** @import { Child } from "./types.js" */
/** @import { Icon } from "./dom.js" */

import { fill, h, icon, region } from "./dom.js";
import { sentence } from "./format.js";
import { contentChanged } from "./stray-clicks.js";

const TOAST_MS = 5000;
const RETRY = "shorthop-retry";

/** @param {unknown} error */
export function messageOf(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** @param {string} text @param {"" | "bad"} [kind] @param {() => unknown} [undo] */
export function toast(text, kind = "", undo) {
  const note = h("p", { class: `toast ${kind}`, popover: "manual" }, text, undo && button("Undo", undo, { kind: "quiet" }));
  fill(region("toasts"), note);
  // Only a popover is drawn above an open dialog.
  note.showPopover();
  setTimeout(() => note.remove(), kind === "bad" || undo ? 2 * TOAST_MS : TOAST_MS);
}

/** Runs a button's action once at a time, and reports its failure. @param {Element} element @param {() => unknown} action */
async function runAction(element, action) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "bad");
  }
  element.removeAttribute("aria-busy");
}

/** @param {string} label @param {() => unknown} action @param {{icon?: Icon, kind?: string}} [style] */
export function button(label, action, style = {}) {
  const attributes = { type: "button", class: `button ${style.kind ?? ""}` };
  const element = h("button", attributes, style.icon && icon(style.icon), label);
  element.addEventListener("click", () => runAction(element, action));
  return element;
}

/** A button that shows only its icon. @param {string} label @param {() => unknown} action @param {{icon: Icon}} style */
export function iconButton(label, action, style) {
  const element = button("", action, { icon: style.icon, kind: "bare" });
  element.title = label;
  element.setAttribute("aria-label", label);
  return element;
}

/** Copies text. @param {string} text */
export async function copy(text) {
  if (window.isSecureContext) await navigator.clipboard.writeText(text);
  else copyBySelection(text);
  toast("Copied.");
}

/** Browsers offer their clipboard API only over HTTPS and on localhost. @param {string} text */
function copyBySelection(text) {
  const focused = document.activeElement;
  const holder = h("textarea", { class: "unseen", readonly: true }, text);
  (document.querySelector("dialog[open]") ?? document.body).append(holder);
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  if (focused instanceof HTMLElement) focused.focus();
  if (!copied) throw new Error("This browser does not allow copying. Select the text instead.");
}

/** @param {string} text @param {"" | "good" | "warn" | "bad"} [kind] */
export function badge(text, kind = "") {
  return h("span", { class: `badge ${kind}` }, text);
}

/** A link that leaves the console. A URL that is not HTTP or HTTPS is shown as text. @param {string} url */
export function externalLink(url, text = url) {
  if (!/^https?:\/\//i.test(url)) return h("span", {}, text);
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text);
}

/** A URL in a table, cut to two lines. @param {string} url */
export const address = (url) => h("span", { class: "address", title: url }, url);

/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/** @param {string} title @param {string} about @param {...Child} actions */
export function heading(title, about, ...actions) {
  return h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), about && h("p", { class: "muted" }, about)),
    h("div", { class: "actions" }, ...actions),
  );
}

/** A page with a heading and one card. @param {Child} title @param {Child} content */
export const cardPage = (title, content) => h("div", { class: "page" }, title, h("section", { class: "card" }, content));

/** A card with a heading of its own. @param {string} title @param {string} about @param {Child} action @param {...Child} content */
export function titledCard(title, about, action, ...content) {
  const words = h("div", {}, h("h2", {}, title), h("p", { class: "muted" }, about));
  return h("section", { class: "card", "aria-label": title }, h("div", { class: "heading padded" }, words, action), ...content);
}

/** Names the browser's tab after the visible heading. */
export function retitle() {
  const title = document.querySelector("h1")?.textContent;
  document.title = title ? `${title} · Shorthop` : "Shorthop";
}

/** @param {string} title @param {string} advice @param {Child} [action] */
export function emptyState(title, advice, action) {
  return h("div", { class: "state" }, h("strong", {}, title), h("p", {}, advice), action);
}

export function loadingState() {
  return h("div", { class: "state", role: "status" }, h("span", { class: "spinner" }), "Loading…");
}

/** @param {unknown} error @param {() => unknown} retry */
export function errorState(error, retry) {
  const state = emptyState("This could not be loaded", messageOf(error), button("Try again", retry));
  state.setAttribute("role", "alert");
  return state;
}

/** Loads again every part of the page that failed, as they usually fail together. */
function retryAll() {
  for (const failed of document.querySelectorAll(".loader:has(> .state[role=alert])")) failed.dispatchEvent(new Event(RETRY));
}

/**
 * A region that shows what `render` makes. A reload cancels the one before it, and keeps the old
 * content in place, dimmed, until the new is there.
 * @param {(signal: AbortSignal) => Promise<Node>} render
 */
export function loader(render) {
  const element = h("div", { class: "loader", tabindex: -1 }, loadingState());
  let running = new AbortController();
  async function reload() {
    running.abort();
    running = new AbortController();
    const { signal } = running;
    element.setAttribute("aria-busy", "true");
    const content = await render(signal).catch((error) => errorState(error, retryAll));
    if (signal.aborted) return;
    keepingFocus(element, () => fill(element, content));
    contentChanged();
    element.removeAttribute("aria-busy");
    retitle();
  }
  element.addEventListener(RETRY, reload);
  // Deferred, so that `render` may refer to the loader that is being made.
  queueMicrotask(reload);
  return { element, reload };
}

/**
 * Keeps a keyboard user's place while content is replaced: the same row, or the pager, and the same
 * tab stop in it. Tab stops are counted from the end, since a row's buttons follow any number of tags.
 * @param {HTMLElement} element @param {() => void} replace
 */
function keepingFocus(element, replace) {
  const focused = document.activeElement;
  if (!focused || !element.contains(focused)) return replace();
  const part = focused.closest("li, tr, nav, .heading");
  const parts = () => [...element.querySelectorAll(part?.tagName ?? "li")];
  const stops = (/** @type {Element | null} */ within) => [...(within?.querySelectorAll("a, button") ?? [])].reverse();
  const [row, place] = [part ? parts().indexOf(part) : -1, stops(part).indexOf(focused)];
  replace();
  const successor = stops(parts()[row])[place];
  const usable = successor instanceof HTMLElement && !successor.matches(":disabled");
  (usable ? successor : element).focus({ preventScroll: true });
}

/** A table whose rows become cards on a phone. @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  /** @param {Child[]} cells */
  const row = (cells) => h("tr", {}, ...cells.map((cell, at) => h("td", { "data-label": headings[at] }, cell)));
  return h(
    "table",
    { class: "records" },
    h("thead", {}, h("tr", {}, ...headings.map((text) => (text ? h("th", { scope: "col" }, text) : h("td"))))),
    h("tbody", {}, ...rows.map(row)),
  );
}
