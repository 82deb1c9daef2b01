// Saves a reply of the API as a file. The request needs the key, so a plain link will not do.

import { send } from "./api.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

const SAVING_MS = 60_000;

/** @param {string} path below /api/v1 @param {string} name */
export async function download(path, name) {
  const url = URL.createObjectURL(await (await send("GET", path)).blob());
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVING_MS);
}

/** @param {() => string} path @param {string} name */
export const csvButton = (path, name) => button("CSV", () => download(path(), name), { icon: "download", kind: "quiet" });
