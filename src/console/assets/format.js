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

/** `1 link` or `2,000 links`. @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A length of time in its largest unit. @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [[86_400, "day"], [3600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "second"];
  return counted(Math.floor(seconds / size), unit);
}

/** @type {Map<string, string>} */
let unicodeHosts = new Map();

/** Browsers cannot decode punycode, so the server says how its own hosts are written. @param {Record<string, string>} hosts */
export function useUnicodeHosts(hosts) {
  unicodeHosts = new Map(Object.entries(hosts));
}

/** One of this server's hosts, as people write it. @param {string} host */
export function hostName(host) {
  return unicodeHosts.get(host) ?? host;
}

/** A short URL as people read it: without its scheme and escapes. @param {{short_url: string, code: string}} link */
export function shortName(link) {
  const { hostname, port } = new URL(link.short_url);
  return `${hostName(hostname)}${port && `:${port}`}/${link.code}`;
}

const NAME_END_CHARACTERS = 30;

/** A name for a list. A long one loses its middle, as names often differ only at the end. @param {string} name */
export function abridged(name) {
  const characters = [...name];
  if (characters.length > 2 * NAME_END_CHARACTERS) characters.splice(NAME_END_CHARACTERS, characters.length - 2 * NAME_END_CHARACTERS, "…");
  return characters.join("");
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
