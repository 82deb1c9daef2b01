// Saves a reply of the API as a file. The request needs the key, so a plain link will not do.

import { send } from "./api.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

const SAVING_MS = 60_000;

/** A table that comes in pages is saved whole. @param {string} path below /api/v1, with a query @param {string} name */
export async function download(path, name) {
  let response = await send("GET", path);
  /** @type {BlobPart[]} */
  const parts = [await response.blob()];
  while (response.headers.has("Next-Cursor")) {
    response = await send("GET", `${path}&cursor=${response.headers.get("Next-Cursor")}`);
    parts.push((await response.text()).replace(/.*\n/, ""));
  }
  const url = URL.createObjectURL(new Blob(parts));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVING_MS);
}

/** @param {() => string} path @param {string} name */
export const csvButton = (path, name) => button("CSV", () => download(path(), name), { icon: "download", kind: "quiet" });
