// The real binary and a headless browser, for the console's tests and screenshots.

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

const PATIENCE_MS = 30_000;
const TARGET_FOLDER = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../target", import.meta.url));
const BINARY = process.env.SHORTHOP_BINARY ?? resolve(TARGET_FOLDER, "debug/shorthop");

/** Headless Chromium's own name would count as a bot. */
export const FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";

/** @param {string} what @param {() => unknown} condition */
export async function waitUntil(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `gave up waiting for: ${what}`);
    await pause(100);
  }
}

/** @param {string[]} [flags] @param {string} [address] */
export async function startServer(flags = [], address = "127.0.0.1:0") {
  const folder = mkdtempSync(join(tmpdir(), "shorthop-console-"));
  const data = join(folder, "data");
  const words = ["serve", "--data", data, "--listen", address, "--workers", "1", ...flags];
  const child = spawn(BINARY, words, { stdio: ["ignore", "ignore", "pipe"], env: {} });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  const ended = once(child, "close");
  await waitUntil("the server to start", () => {
    assert.equal(child.exitCode, null, log);
    return existsSync(join(data, "server.json"));
  });
  /** @type {string} */
  const url = JSON.parse(readFileSync(join(data, "server.json"), "utf8")).api;
  const key = readFileSync(join(data, "admin.key"), "utf8").trim();

  /** Calls the API as the admin. @param {string} method @param {string} path @param {unknown} [body] */
  async function api(method, path, body) {
    const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
    const reply = await fetch(`${url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    assert.ok(reply.ok, text);
    return text && JSON.parse(text);
  }
  /** A visit that does not follow the redirect. @param {string} path @param {Record<string, string>} [headers] */
  function visit(path, headers = {}) {
    return fetch(url + path, { redirect: "manual", headers: { "User-Agent": FIREFOX, ...headers } });
  }
  async function stop() {
    child.kill("SIGKILL");
    await ended;
    rmSync(folder, { recursive: true, force: true });
  }
  return { url, key, folder, api, visit, stop, provider: "" };
}

/** @typedef {Awaited<ReturnType<typeof startServer>>} Server */

/** Starts `provider.js`, and a server that signs people on through it. @param {string[]} [flags] @returns {Promise<Server>} */
export async function startServerWithProvider(flags = []) {
  // Each must know the other's address before it starts.
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const address = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (probe.address()).port}`;
  const script = fileURLToPath(new URL("provider.js", import.meta.url));
  const child = spawn(process.execPath, [script, `http://${address}`], { stdio: ["pipe", "pipe", "inherit"] });
  const provider = `http://127.0.0.1:${Number((await once(child.stdout, "data"))[0])}`;
  await once(probe.close(), "close");
  const client = [`--oidc-issuer=${provider}`, "--oidc-client-id=shorthop", "--oidc-client-secret=open sesame"];
  const server = await startServer([...client, "--oidc-role=admins=admin", "--oidc-role=staff=writer", ...flags], address);
  return { ...server, provider, stop: () => (child.stdin.end(), server.stop()) };
}

/** @param {string[]} [quic] flags in place of those that switch QUIC off */
export function startBrowser(quic = ["--disable-quic"]) {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "install chromium, or name it in CHROMIUM");
  // No other name resolves, so nothing that a test does can leave this machine.
  const args = ["--disable-gpu", ...quic, "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}

/**
 * Opens the console. `faults` collects what must never happen on any page: a script error, a broken
 * security policy, a request to another host, or the key in a URL.
 * @param {Browser} browser @param {Server} server @param {BrowserContextOptions} [options]
 */
export async function openConsole(browser, server, options = {}) {
  const context = await browser.newContext({ locale: "en-US", userAgent: FIREFOX, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    const url = request.url();
    if (![server.url, server.provider].includes(new URL(url).origin) || (url + page.url()).includes(server.key)) faults.push(url);
  });
  await page.goto(`${server.url}/-/console`);
  return { page, faults };
}

/** @param {Page} page @param {string} key */
export async function signIn(page, key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
}

/** Goes through the provider's page. @param {Page} page @param {string} person */
export async function signOn(page, person) {
  await page.getByRole("link", { name: "Sign in with your account" }).click();
  await page.getByLabel("Person").fill(person);
  await press(page, "Go on");
}

/** Presses a button, in the open dialog if there is one. @param {Page} page @param {string} name */
export async function press(page, name) {
  const dialog = page.getByRole("dialog");
  await ((await dialog.count()) > 0 ? dialog : page).getByRole("button", { name, exact: true }).first().click();
}
