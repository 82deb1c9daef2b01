// Uses the API and follows a link in Chromium: over HTTP/2, and then over the HTTP/3 that Alt-Svc has
// announced. Prints what it saw. Arguments: the server's URL, a key, a target on loopback, and the
// server's certificate.

import { X509Certificate, createHash } from "node:crypto";
import { readFileSync } from "node:fs";

import { startBrowser } from "./harness.js";

const [origin = "", key = "", target = "", certificate = ""] = process.argv.slice(2);
const publicKey = new X509Certificate(readFileSync(certificate)).publicKey.export({ type: "spki", format: "der" });
const trust = `--ignore-certificate-errors-spki-list=${createHash("sha256").update(publicKey).digest("base64")}`;
// Chromium takes a private authority's certificate over QUIC only for a host named here. The port is not
// the server's, so that the browser has to learn of HTTP/3 in the usual way.
const quic = ["--enable-quic", "--origin-to-force-quic-on=localhost:1"];

/** @param {string} protocol */
async function visit(protocol) {
  const browser = await startBrowser([trust, ...(protocol === "h3" ? quic : ["--disable-quic"])]);
  const page = await browser.newPage();
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  /** @type {Map<string, [number, string | undefined]>} */
  const replies = new Map();
  /** @param {{url: string, status: number, protocol?: string} | undefined} reply */
  const note = (reply) => reply && replies.set(new URL(reply.url).pathname, [reply.status, reply.protocol]);
  network.on("Network.responseReceived", (event) => note(event.response));
  network.on("Network.requestWillBeSent", (event) => note(event.redirectResponse));

  // The first request goes over TCP. The browser tries QUIC beside the later ones.
  for (let tries = 0; tries < 100 && replies.get("/-/ready")?.[1] !== protocol; tries++) {
    await page.goto(`${origin}/-/ready`);
  }
  const request = {
    method: "POST",
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    body: JSON.stringify({ url: target, alias: `via-${protocol}` }),
  };
  await page.evaluate(async (it) => (await fetch("/api/v1/links", it)).text(), request);
  await page.goto(`${origin}/via-${protocol}`);
  const seen = { api: replies.get("/api/v1/links"), redirect: replies.get(`/via-${protocol}`), landed: page.url() };
  await browser.close();
  return seen;
}

console.log(JSON.stringify([await visit("h2"), await visit("h3")]));
