// The form that makes a link: one field, with the options folded away.

/** @import { Link, Me, Values } from "./types.js" */

import { isUnanswered, json } from "./api.js";
import { fill, h } from "./dom.js";
import { changes, form, input, select, valuesOf } from "./form.js";
import { hostName } from "./format.js";
import { expiryField, linkBody, optionChecks, optionFields } from "./link-fields.js";
import { stateBadge } from "./link-parts.js";
import { showQr } from "./qr.js";
import { button, copy, externalLink, heading } from "./widgets.js";

/** @type {WeakMap<Me, {card: ReturnType<typeof shortenCard>, domains: string, made: () => unknown}>} */
const kept = new WeakMap();

/** The same card in each view of the list, so that what is typed outlasts a click on a tag. @param {Me} me @param {() => unknown} made */
export function keptShortenCard(me, made) {
  const [earlier, domains] = [kept.get(me), me.domains.join()];
  const card = earlier?.domains === domains ? earlier.card : shortenCard(me, () => kept.get(me)?.made());
  kept.set(me, { card, domains, made });
  card.clearResult();
  return card;
}

/** @param {Me} me @param {() => unknown} [made] @returns {{element: HTMLElement, clearResult: () => void}} */
function shortenCard(me, made) {
  const result = h("div", { role: "status" });
  /** The create that was last sent and has not succeeded. Sending it again must not make a second link. */
  let pending = { body: "", key: "" };
  /** @param {Values} values */
  async function submit(values) {
    fill(result);
    const body = { ...linkBody(changes(untouched, values)), domain: values.domain ?? onlyDomain(me) };
    if (pending.body !== JSON.stringify(body)) pending = { body: JSON.stringify(body), key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    /** @type {Link} */
    const link = await json("POST", "/links", { body, idempotencyKey: pending.key }).catch((error) => {
      if (!isUnanswered(error)) pending.body = "";
      throw error;
    });
    pending.body = "";
    const isTyping = Object.keys(changes(values, valuesOf(element))).length > 0;
    if (!isTyping) element.reset();
    fill(result, resultBar(me, link));
    if (!isTyping) result.querySelector("button")?.focus();
    made?.();
  }
  const url = { inputmode: "url", placeholder: "https://example.com/a/long/address", required: true };
  const element = form(
    "stack",
    submit,
    h("div", { class: "shorten" }, input("Long URL", "url", url), h("button", { class: "button primary" }, "Shorten")),
    h("details", {}, h("summary", {}, "Options"), options(me)),
  );
  const untouched = valuesOf(element);
  // A link that answers 410 needs no URL.
  const requireUrl = () => element.querySelector("input")?.toggleAttribute("required", valuesOf(element).redirect_status !== "410");
  element.addEventListener("submit", requireUrl, { capture: true });
  return { element: h("section", { class: "card padded", "aria-label": "Shorten a URL" }, element, result), clearResult: () => fill(result) };
}

/** A key may be held to one domain, which need not be the default. @param {Me} me */
function onlyDomain(me) {
  return me.role === "anonymous" ? undefined : me.domains[0];
}

/** @param {Me} me */
function options(me) {
  const alias = input("Custom ending", "alias", { placeholder: "Generated" });
  if (me.role === "anonymous") return h("div", { class: "grid" }, alias, expiryField());
  const hosts = me.domains.map((host) => [host, hostName(host)]);
  const domain = hosts.length > 1 && select("Domain", "domain", hosts, me.default_domain);
  return h("div", { class: "grid" }, alias, domain, ...optionFields(), optionChecks());
}

/** @param {Me} me @param {Link} link */
function resultBar(me, link) {
  return h(
    "div",
    { class: "result" },
    h("div", { class: "line" }, externalLink(link.short_url), stateBadge(link)),
    h(
      "div",
      { class: "actions" },
      button("Copy", () => copy(link.short_url), { icon: "copy" }),
      me.role !== "anonymous" && button("QR code", () => showQr(link), { icon: "qr" }),
    ),
  );
}

/** All that a visitor without a key gets. @param {Me} me */
export function visitorView(me) {
  const card = shortenCard(me).element;
  card.querySelector("input")?.setAttribute("autofocus", "");
  return h("div", { class: "page visitor" }, heading("Shorten a link", "Paste a long address, get a short one."), card);
}
