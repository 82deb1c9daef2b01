// A link's QR code. Its route needs the key, so the images are fetched rather than linked to.

/** @import { Link } from "./types.js" */

import { linkPath, send } from "./api.js";
import { ifStillWanted, openDialog } from "./dialog.js";
import { h, icon } from "./dom.js";
import { shortName } from "./format.js";

/** @param {Link} link */
export async function showQr(link) {
  /** @param {string} format */
  async function file(format) {
    const response = await send("GET", linkPath(link, "/qr", { format }));
    return { format, blob: await response.blob() };
  }
  const files = await ifStillWanted(Promise.all([file("svg"), file("png")]));
  if (!files) return;
  const images = files.map(({ format, blob }) => ({ format, url: URL.createObjectURL(blob) }));
  const downloads = images.map(({ format, url }) => {
    const attributes = { class: "button", href: url, download: `${link.code}.${format}` };
    return h("a", attributes, icon("download"), format.toUpperCase());
  });
  const content = h(
    "div",
    { class: "qr" },
    h("img", { src: images[0].url, alt: `QR code for ${link.short_url}`, width: 264, height: 264 }),
    h("p", {}, shortName(link)),
    h("div", { class: "actions" }, ...downloads),
  );
  openDialog("QR code", content).addEventListener("close", () => {
    for (const { url } of images) URL.revokeObjectURL(url);
  });
}
