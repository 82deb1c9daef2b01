// A link's options as form fields, shared by the forms that make and edit one.

/** @import { Link, Values } from "./types.js" */

import { h } from "./dom.js";
import { checkbox, input, select } from "./form.js";
import { localInput } from "./format.js";

const STATUSES = [
  ["302", "302 Found"],
  ["301", "301 Moved Permanently"],
  ["307", "307 Temporary Redirect"],
  ["308", "308 Permanent Redirect"],
];

/** Without a `max`, browsers take years of six digits. @param {string | null | undefined} time */
const timeInput = (time) => ({ type: "datetime-local", max: "9999-12-31T23:59", value: localInput(time) });

/** @param {Link} [link] */
export function expiryField(link) {
  return input("Expires", "expires_at", timeInput(link?.expires_at));
}

/** @param {Link} [link] the one being edited */
export function optionFields(link) {
  const placeholder = link?.has_password ? "Unchanged" : "None";
  return [
    input("Title", "title", { value: link?.title, autocapitalize: "sentences", dir: "auto" }),
    input("Tags", "tags", { value: link?.tags.join(", "), "data-list": true, placeholder: "Separated by commas" }),
    input("Starts", "starts_at", timeInput(link?.starts_at)),
    expiryField(link),
    input("Click limit", "max_clicks", { type: "number", min: 1, value: link?.max_clicks, placeholder: "None" }),
    input("Password", "password", { type: "password", autocomplete: "new-password", placeholder }),
    select("Redirect", "redirect_status", STATUSES, String(link?.redirect_status ?? 302)),
  ];
}

/** @param {Link} [link] */
export function optionChecks(link) {
  return h(
    "div",
    { class: "checks" },
    checkbox("Pass the visitor’s query on", "forward_query", link?.forward_query),
    checkbox("Pass the rest of the path on", "forward_path", link?.forward_path),
    checkbox("Ignore upper and lower case", "ignore_case", link?.ignore_case),
    link?.has_password && checkbox("Remove the password", "no_password"),
  );
}

/** These fields' values as the body of a request. @param {Values} values @returns {Values} */
export function linkBody({ no_password, redirect_status, ...body }) {
  if (no_password) body.password ??= null;
  if (redirect_status) body.redirect_status = Number(redirect_status);
  return body;
}
