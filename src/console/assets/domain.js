// One domain's page: its patterns and files.

/** @import { View } from "./types.js" */

import { h, icon } from "./dom.js";
import { explainCard } from "./explain.js";
import { filesCard } from "./files.js";
import { hostName } from "./format.js";
import { patternsCard } from "./patterns.js";
import { heading } from "./widgets.js";

/** @type {View} */
export function domainView(me, parameters) {
  const host = parameters.get("host") ?? me.default_domain;
  const back = h("a", { class: "back", href: "#/domains" }, icon("back"), "All domains");
  return h("div", { class: "page" }, back, heading(hostName(host), ""), explainCard(`${location.protocol}//${host}/`), patternsCard(me, host), filesCard(me, host));
}
