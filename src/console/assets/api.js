// Calls to the public API, and the key that they carry. The key travels only in a header. Without one,
// the browser sends the session's cookie, if there is one.

/** @import { Filter, Link, Query } from "./types.js" */

const KEY_ITEM = "shorthop.key";
const CHANGE_TIMEOUT_MS = 30_000;
/** A search, a report, a bulk change or an import may concern very many links. */
const LONG_TIMEOUT_MS = 130_000;

/** Sent to the window when the server no longer takes the stored key or the session. */
export const KEY_REFUSED = "shorthop-key-refused";

/** A refusal by the server, or status 0 if it could not be reached. */
export class ApiError extends Error {
  /** @param {number} status @param {string} detail @param {string} [field] */
  constructor(status, detail, field) {
    super(detail);
    this.status = status;
    this.field = field;
  }
}

function storedKey() {
  return sessionStorage.getItem(KEY_ITEM) ?? localStorage.getItem(KEY_ITEM);
}

export const hasKey = () => storedKey() !== null;

/** @param {string} key @param {boolean} lasting whether it outlives this tab */
export function storeKey(key, lasting) {
  forgetKey();
  (lasting ? localStorage : sessionStorage).setItem(KEY_ITEM, key);
}

export function forgetKey() {
  sessionStorage.removeItem(KEY_ITEM);
  localStorage.removeItem(KEY_ITEM);
}

/** Calls back when another tab signs in or out with the key that this one shares. @param {() => unknown} changed */
export function onSharedKey(changed) {
  window.addEventListener("storage", ({ key }) => {
    if ((key ?? KEY_ITEM) === KEY_ITEM && !sessionStorage.getItem(KEY_ITEM)) changed();
  });
}

/** @param {Filter} query @returns {string} `?a=b`, without the empty values */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [`${name}=${encodeURIComponent(value)}`] : [])),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/** @param {Pick<Link, "code" | "domain">} link @param {string} [below] @param {Query} [query] */
export function linkPath({ code, domain }, below = "", query = {}) {
  return `/links/${encodeURIComponent(code)}${below}${queryString({ domain, ...query })}`;
}

/** @param {string} host @param {string} [below] */
export function domainPath(host, below = "") {
  return `/domains/${encodeURIComponent(host)}${below}`;
}

/**
 * @typedef {object} Options
 * @property {unknown} [body] sent as JSON, unless it is a Blob
 * @property {string | null} [ifMatch]
 * @property {boolean} [onlyNew] whether to fail with 412 if there is such a thing already
 * @property {string} [idempotencyKey] makes a retry of a create safe
 * @property {string} [key] one to try instead of the stored one
 * @property {boolean} [isLong] whether a change may take as long as a read
 * @property {AbortSignal} [signal]
 */

/** @param {string} method @param {string} path below /api/v1 @param {Options} [options] */
export async function send(method, path, { body, ifMatch, onlyNew, idempotencyKey, key, isLong, signal } = {}) {
  const bearer = key ?? storedKey();
  const headers = new Headers();
  if (bearer) headers.set("Authorization", `Bearer ${bearer}`);
  if (ifMatch) headers.set("If-Match", ifMatch);
  if (idempotencyKey) headers.set("Idempotency-Key", idempotencyKey);
  if (onlyNew) headers.set("If-None-Match", "*");
  if (body !== undefined && !(body instanceof Blob)) headers.set("Content-Type", "application/json");
  const request = { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) };
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), method === "GET" || isLong ? LONG_TIMEOUT_MS : CHANGE_TIMEOUT_MS);
  const either = AbortSignal.any(signal ? [signal, late.signal] : [late.signal]);
  const response = await fetch(`/api/v1${path}`, { ...request, signal: either, cache: "no-store", redirect: "error" })
    .catch(() => {
      const cause = late.signal.aborted ? "The server did not answer in time." : "The server cannot be reached.";
      throw new ApiError(0, `${cause} Check your connection and try again.`);
    })
    .finally(() => clearTimeout(timer));
  if (response.ok) return response;
  // The answer may be to a key that has been replaced since.
  if (response.status === 401 && !key && bearer === storedKey()) window.dispatchEvent(new Event(KEY_REFUSED));
  const problem = await response.json().catch(() => ({}));
  const wait = response.status === 429 && response.headers.get("Retry-After");
  const advice = wait ? `. Try again in ${wait} ${wait === "1" ? "second" : "seconds"}` : "";
  throw new ApiError(response.status, (problem.detail ?? `The server answered ${response.status}`) + advice, problem.field);
}

/**
 * @template T
 * @param {string} method @param {string} path @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function json(method, path, options) {
  return (await send(method, path, options)).json();
}

/**
 * Reads something with the ETag that a change to it should name.
 * @template T
 * @param {string} path @param {AbortSignal} [signal]
 * @returns {Promise<{value: T, etag: string | null}>}
 */
export async function readVersion(path, signal) {
  const response = await send("GET", path, { signal });
  return { value: await response.json(), etag: response.headers.get("ETag") };
}

/** Whether a change was refused because its precondition did not hold. @param {unknown} error */
export const isStale = (error) => error instanceof ApiError && error.status === 412;

/** Whether a request got no answer, so that a change may or may not have been made. @param {unknown} error */
export const isUnanswered = (error) => error instanceof ApiError && error.status === 0;

/** For `catch`: turns a 404 into null, and passes any other failure on. @param {unknown} error */
export function nullIfMissing(error) {
  if (error instanceof ApiError && error.status === 404) return null;
  throw error;
}
