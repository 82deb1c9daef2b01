// The page's address, which holds the view and all that was chosen in it.

/** @import { Query } from "./types.js" */

import { queryString } from "./api.js";

export function readAddress() {
  const [, path = "/", query = ""] = /^#([^?]+)\??(.*)$/.exec(location.hash) ?? [];
  return { path, parameters: new URLSearchParams(query) };
}

/** Changes some parameters without leaving the view. An empty value removes one. @param {Query} changes */
export function amendAddress(changes) {
  const { path, parameters } = readAddress();
  history.replaceState(history.state, "", `#${path}${queryString({ ...Object.fromEntries(parameters), ...changes })}`);
}
