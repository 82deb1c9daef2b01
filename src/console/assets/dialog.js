// Modal dialogs. The browser keeps the focus inside one, closes it on Escape and puts the focus back.

/** @import { Child, Values } from "./types.js" */

import { h, uniqueId } from "./dom.js";
import { form } from "./form.js";
import { contentChanged } from "./stray-clicks.js";
import { button, iconButton } from "./widgets.js";

/** Goes up with each new dialog or view, so that a dialog whose content arrives late does not open. */
let generation = 0;

/**
 * Waits for what a dialog will show. Null if another dialog or view has been asked for meanwhile.
 * @template T
 * @param {Promise<T>} content
 */
export async function ifStillWanted(content) {
  const mine = ++generation;
  const loaded = await content;
  return mine === generation ? loaded : null;
}

/** @param {string} title @param {...Child} content */
export function openDialog(title, ...content) {
  generation++;
  const id = uniqueId();
  const close = iconButton("Close", () => dialog.close(), { icon: "close" });
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => dialog.remove() },
    h("header", {}, h("h2", { id }, title), close),
    ...content,
  );
  document.body.append(dialog);
  dialog.showModal();
  contentChanged();
  return dialog;
}

export function closeDialogs() {
  generation++;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * A dialog around a form. It closes when `submit` succeeds, unless that returns false.
 * @param {{title: string, verb: string, dangerous?: boolean}} words
 * @param {(values: Values) => Promise<unknown>} submit
 * @param {...Child} fields
 */
export function formDialog({ title, verb, dangerous }, submit, ...fields) {
  const cancel = button("Cancel", () => dialog.close());
  const proceed = h("button", { class: `button ${dangerous ? "danger" : "primary"}` }, verb);
  /** @param {Values} values */
  async function submitAndClose(values) {
    if ((await submit(values)) !== false) dialog.close();
  }
  const element = form("stack", submitAndClose, ...fields, h("footer", { class: "actions" }, cancel, proceed));
  const dialog = openDialog(title, element);
  /** @type {HTMLElement} */ (element.querySelector(".field :is(input, textarea, select)") ?? cancel).focus();
  return { dialog, form: element };
}

/**
 * Asks before something that is hard to undo.
 * @param {{title: string, verb: string, consequence: string}} words @param {(values: Values) => Promise<unknown>} action @param {...Child} more
 */
export function confirmDialog({ title, verb, consequence }, action, ...more) {
  return formDialog({ title, verb, dangerous: true }, action, h("p", {}, consequence), ...more);
}
