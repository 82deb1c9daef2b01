// A link's options as form fields, shared by the forms that make and edit one.

/** @import { Link, Pattern, Values } from "./types.js" */

import { h } from "./dom.js";
import { checkbox, input, listText, select, timeInput } from "./form.js";

const STATUSES = [
  ["302", "302 Found"],
  ["301", "301 Moved Permanently"],
  ["303", "303 See Other"],
  ["307", "307 Temporary Redirect"],
  ["308", "308 Permanent Redirect"],
  ["410", "410 Gone"],
];

const MERGES = [
  ["append", "Keep both"],
  ["visitor", "The visitor’s wins"],
  ["target", "The target’s wins"],
];

/** The fields that a link shares with a pattern. @param {Pick<Pattern, "redirect_status" | "query_merge">} [redirect] */
export function replyFields(redirect) {
  return [
    select("Redirect", "redirect_status", STATUSES, String(redirect?.redirect_status ?? 302)),
    select("A parameter in both queries", "query_merge", MERGES, redirect?.query_merge),
  ];
}

/** @param {Link} [link] */
export function expiryField(link) {
  return timeInput("Expires", "expires_at", link?.expires_at);
}

/** @param {Link} [link] the one being edited */
export function optionFields(link) {
  const placeholder = link?.has_password ? "Unchanged" : "None";
  return [
    input("Title", "title", { value: link?.title, autocapitalize: "sentences", dir: "auto" }),
    input("Tags", "tags", { value: listText(link?.tags), "data-list": true, placeholder: "Separated by commas" }),
    timeInput("Starts", "starts_at", link?.starts_at),
    expiryField(link),
    input("Click limit", "max_clicks", { type: "number", min: 1, value: link?.max_clicks, placeholder: "None" }),
    input("Password", "password", { type: "password", autocomplete: "new-password", placeholder }),
    ...replyFields(link),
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
    checkbox("Match the path exactly", "exact_path", link?.exact_path),
    !link && checkbox("The ending has a query to match", "match_query"),
    link?.has_password && checkbox("Remove the password", "no_password"),
  );
}

/** These fields' values as the body of a request. @param {Values} values @returns {Values} */
export function linkBody({ no_password, redirect_status, ...body }) {
  if (no_password) body.password ??= null;
  if (redirect_status) body.redirect_status = Number(redirect_status);
  return body;
}
