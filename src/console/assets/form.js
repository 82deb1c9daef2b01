// Forms whose controls bear the API's field names, so that its messages appear at their field.

/** @import { Attributes, Child, Values } from "./types.js" */

import { ApiError } from "./api.js";
import { h, uniqueId } from "./dom.js";
import { localInput } from "./format.js";
import { messageOf, toast } from "./widgets.js";

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
function labelled(label, control, hint) {
  const id = (control.id = uniqueId());
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    control,
    hint && h("p", { class: "hint", id: `${id}-hint` }, hint),
  );
}

/** @param {string} label @param {string} name @param {Attributes} [attributes] @param {string} [hint] */
export function input(label, name, attributes = {}, hint) {
  const plain = { type: "text", autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return labelled(label, h("input", { ...plain, name, ...attributes }), hint);
}

/** @param {string} label @param {string} name @param {string | null} [time] */
export function timeInput(label, name, time) {
  // Without a `max`, browsers take years of six digits.
  return input(label, name, { type: "datetime-local", max: "9999-12-31T23:59", value: localInput(time) });
}

/** @param {string} label @param {string} name @param {string} text @param {Attributes} attributes @param {string} [hint] */
export function textarea(label, name, text, attributes, hint) {
  return labelled(label, h("textarea", { autocapitalize: "none", spellcheck: "false", name, ...attributes }, text), hint);
}

/** The lines of a text area that are not blank. @param {unknown} value */
export function linesOf(value) {
  return String(value ?? "")
    .split("\n")
    .flatMap((line) => line.trim() || []);
}

/**
 * @param {string} label @param {string} name
 * @param {string[][]} choices pairs of a value and its text
 * @param {string} [chosen]
 */
export function select(label, name, choices, chosen) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return labelled(label, h("select", { name }, ...options));
}

/** @param {string} label @param {string} name @param {boolean} [checked] */
export function checkbox(label, name, checked = false) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);
}

/**
 * Reads every control as the API wants it: empty is null, and `data-list` splits at commas.
 * @param {HTMLFormElement} element
 */
export function valuesOf(element) {
  /** @type {Values} */
  const values = {};
  for (const control of element.elements) {
    if (control instanceof HTMLSelectElement || control instanceof HTMLTextAreaElement) values[control.name] = control.value || null;
    if (control instanceof HTMLInputElement) values[control.name] = valueOf(control);
  }
  return values;
}

/** @param {HTMLInputElement} control */
function valueOf(control) {
  const { type, value } = control;
  if (type === "checkbox") return control.checked;
  if (value === "") return null;
  if (type === "file") return control.files?.[0];
  if (type === "number") return Number(value);
  if (type === "datetime-local") return new Date(value).toISOString();
  if ("list" in control.dataset) return listOf(value);
  return type === "password" ? value : value.trim() || null;
}

/** Items with commas between. One that holds a comma is in double quotes, as in CSV. @param {string} text */
function listOf(text) {
  const found = [...text.matchAll(/\s*"((?:[^"]|"")*)"\s*(?=,|$)|[^,]+/g)];
  const items = found.flatMap(([plain, quoted]) => (quoted?.replaceAll('""', '"') ?? plain.trim()) || []);
  return items.length > 0 ? items : null;
}

/** The text that a `data-list` field reads as these items. @param {string[]} [items] */
export function listText(items = []) {
  return items.map((item) => (/[,"]/.test(item) ? `"${item.replaceAll('"', '""')}"` : item)).join(", ");
}

/** Puts what was typed into some of one form's controls into another's. @param {HTMLFormElement} from @param {HTMLFormElement} to @param {string[]} names */
export function copyTyped(from, to, names) {
  for (const [typed, control] of names.map((name) => [from, to].map((it) => it.elements.namedItem(name)))) {
    if (typed instanceof HTMLInputElement && control instanceof HTMLInputElement) {
      // Where both have changed a field, the other value stays in sight.
      if (control.defaultValue !== typed.defaultValue) control.after(h("p", { class: "hint" }, `Theirs: ${control.value || "nothing"}`));
      [control.value, control.checked] = [typed.value, typed.checked];
    }
    if (typed instanceof HTMLSelectElement && control instanceof HTMLSelectElement) control.value = typed.value;
  }
}

/** The values that differ from `before`. @param {Values} before @param {Values} after @returns {Values} */
export function changes(before, after) {
  const differing = Object.entries(after).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name] ?? null),
  );
  return Object.fromEntries(differing);
}

/**
 * A form that ignores a submit while one is in flight, and shows why it was refused.
 * @param {string} kind its class @param {(values: Values) => Promise<unknown>} submit @param {...Child} children
 */
export function form(kind, submit, ...children) {
  const element = h("form", { class: kind, novalidate: true }, ...children);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.hasAttribute("aria-busy")) return;
    clearErrors(element);
    element.setAttribute("aria-busy", "true");
    try {
      checkControls(element);
      await submit(valuesOf(element));
    } catch (error) {
      showError(element, error);
    }
    element.removeAttribute("aria-busy");
  });
  return element;
}

/** A half-typed date or number reads as empty, and must not be sent as if it were. @param {HTMLFormElement} element */
function checkControls(element) {
  const wrong = element.querySelector(":is(input, textarea):invalid");
  if (wrong instanceof HTMLInputElement || wrong instanceof HTMLTextAreaElement) {
    throw new ApiError(400, wrong.validationMessage, wrong.name);
  }
}

/** @param {HTMLFormElement} element */
function clearErrors(element) {
  for (const note of element.querySelectorAll(".error, .notice")) note.remove();
  for (const control of element.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

/** @param {HTMLFormElement} element @param {unknown} error */
function showError(element, error) {
  const name = error instanceof ApiError ? error.field?.replace(/[[.].*/, "") : undefined;
  const control = name ? element.elements.namedItem(name) : null;
  if (!(error instanceof ApiError && control instanceof HTMLElement && control.isConnected && control.closest(".field"))) {
    showNotice(element, messageOf(error));
    return;
  }
  // Beside its field, the message need not begin with the field's name.
  const text = messageOf(withLabels(element, error.message.replace(`${error.field}: `, "")));
  control.after(h("p", { class: "error", id: `${control.id}-error`, role: "alert" }, text));
  control.setAttribute("aria-invalid", "true");
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

/** Calls the other fields that a message names by their labels. @param {HTMLFormElement} element @param {string} message */
function withLabels(element, message) {
  return message.replace(/\b[a-z]+(_[a-z]+)+\b/g, (name) => {
    const label = element.querySelector(`.field:has([name="${name}"]) label`);
    return label ? `“${label.textContent}”` : name;
  });
}

/**
 * A message about the whole form, which may have been closed while the server was answering.
 * @param {HTMLFormElement} element @param {string} text @param {Child} [action]
 */
export function showNotice(element, text, action) {
  if (!element.isConnected) return toast(text, "bad");
  const notice = h("div", { class: "notice", role: "alert" }, h("p", {}, text), action);
  element.prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}
