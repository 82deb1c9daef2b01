// The console's start: find out who is signed in, and show the view that the address names.

/** @import { Me, View } from "./types.js" */

import { abuseView } from "./abuse.js";
import { readAddress } from "./address.js";
import { ApiError, KEY_REFUSED, forgetKey, hasKey, json, onSharedKey, send } from "./api.js";
import { closeDialogs } from "./dialog.js";
import { fill, h, region } from "./dom.js";
import { domainView } from "./domain.js";
import { domainsView } from "./domains.js";
import { useUnicodeHosts } from "./format.js";
import { changesView } from "./history.js";
import { keysView } from "./keys.js";
import { linkView } from "./link.js";
import { linksView } from "./links.js";
import { forgetPlace } from "./list-place.js";
import { missesView, statsView, tagsView } from "./reports.js";
import { audits, moderates, seesLinks } from "./roles.js";
import { visitorView } from "./shorten.js";
import { returnFromProvider, signInView } from "./sign-in.js";
import { dropStrayClicks } from "./stray-clicks.js";
import { badge, button, emptyState, errorState, loadingState, retitle, toast } from "./widgets.js";

/** @type {{path: string, label?: string, under?: string, view: View, allowed: (me: Me) => boolean}[]} */
const ROUTES = [
  { path: "/", label: "Links", view: linksView, allowed: seesLinks },
  { path: "/link", under: "/", view: linkView, allowed: seesLinks },
  { path: "/stats", label: "Statistics", view: statsView, allowed: seesLinks },
  { path: "/tags", under: "/stats", view: tagsView, allowed: seesLinks },
  { path: "/misses", under: "/stats", view: missesView, allowed: audits },
  { path: "/abuse", label: "Abuse", view: abuseView, allowed: moderates },
  { path: "/changes", label: "Changes", view: changesView, allowed: audits },
  { path: "/keys", label: "Keys", view: keysView, allowed: audits },
  { path: "/domains", label: "Domains", view: domainsView, allowed: audits },
  { path: "/domain", under: "/domains", view: domainView, allowed: audits },
];

/** The caller: null if the server wants a key first, and undefined until it has answered. @type {Me | null | undefined} */
let me;
let generation = 0;
/** All tabs share a session, and each tells the others when it has ended. */
const otherTabs = new BroadcastChannel("shorthop.session");

async function start() {
  const mine = ++generation;
  // Clear what the previous key could see, however long the server takes to answer.
  me = undefined;
  forgetPlace();
  closeDialogs();
  fill(region("sections"));
  fill(region("account"));
  fill(region("view"), loadingState());
  retitle();
  const answer = await json("GET", "/me").catch((error) => (error instanceof ApiError && error.status === 401 ? null : error));
  if (mine !== generation) return;
  if (answer instanceof Error) return fill(region("view"), errorState(answer, start));
  me = answer;
  useUnicodeHosts(me?.unicode_hosts ?? {});
  show();
}

function show() {
  if (me === undefined) return;
  const { path, parameters } = readAddress();
  closeDialogs();
  if (me && me.role !== "anonymous") showSignedIn(me, path, parameters);
  else showSignedOut(path);
  retitle();
  window.scrollTo(0, 0);
  const first = region("view").querySelector("[autofocus]");
  (first instanceof HTMLElement ? first : region("view")).focus({ preventScroll: true });
}

/** @param {string} path */
function showSignedOut(path) {
  const visitor = path === "/" ? me : null;
  fill(region("sections"));
  fill(region("account"), visitor && h("a", { class: "button", href: "#/sign-in" }, "Sign in"));
  fill(region("view"), visitor ? visitorView(visitor) : signInView(start));
}

/** @param {Me} user @param {string} path @param {URLSearchParams} parameters */
function showSignedIn(user, path, parameters) {
  const offered = ROUTES.filter((route) => route.allowed(user));
  const route = offered.find((candidate) => candidate.path === path) ?? offered[0];
  const tabs = offered.map(({ path, label }) => {
    const current = path === (route?.under ?? route?.path);
    return label && h("a", { href: `#${path}`, "aria-current": current && "page" }, label);
  });
  fill(region("sections"), ...tabs);
  const who = user.name ?? user.owner;
  const name = who !== user.role && h("bdi", { class: "who" }, who);
  fill(region("account"), name, badge(user.role), button("Sign out", signOut, { kind: "quiet" }));
  const metricsOnly = () => emptyState("This key only reads metrics", "Sign in with another key to see links.");
  fill(region("view"), route ? route.view(user, parameters) : metricsOnly());
}

async function signOut() {
  if (me?.session) {
    await send("DELETE", "/session");
    otherTabs.postMessage(null);
  }
  forgetKey();
  history.replaceState(null, "", "#/");
  return start();
}

window.addEventListener("hashchange", show);
// A link to the present address changes no hash, yet should lead from a later page back to the first.
window.addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  if (ctrlKey || metaKey || shiftKey || !(target instanceof Element) || target.closest("a")?.href !== location.href) return;
  history.replaceState(null, "");
  show();
});
window.addEventListener(KEY_REFUSED, () => {
  if (!hasKey() && !me?.session) return;
  toast(hasKey() ? "Your key is no longer valid. Sign in again." : "Your session has ended. Sign in again.", "bad");
  if (me?.session) otherTabs.postMessage(null);
  forgetKey();
  void start();
});
otherTabs.addEventListener("message", () => me?.session && start());
returnFromProvider();
dropStrayClicks();
onSharedKey(start);
void start();
