// Numbers, times and names, in the viewer's language and time zone.

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {number} value */
export function number(value) {
  return value.toLocaleString();
}

/** `12K` for 12,000. @param {number} value */
export function compact(value) {
  return value.toLocaleString(undefined, { notation: "compact", maximumFractionDigits: 2 });
}

/** @param {string} time */
export function day(time) {
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** @param {string} time */
export function dateTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** A time as a `datetime-local` input holds it. @param {string | null | undefined} time */
export function localInput(time) {
  if (!time) return "";
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** A short URL as people read it: without its scheme and escapes. @param {{short_url: string, code: string}} link */
export function shortName(link) {
  return `${new URL(link.short_url).host}/${link.code}`;
}

/** The API's messages are lower-case phrases. @param {string} text */
export function sentence(text) {
  return capitalize(text) + (/[.!?/]$/.test(text) ? "" : ".");
}

/** @param {string} text */
export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const regions = new Intl.DisplayNames(undefined, { type: "region" });

/** @param {string} code such as `DE` */
export function country(code) {
  return /^[A-Z]{2}$/.test(code) ? (regions.of(code) ?? code) : capitalize(code);
}
