// The console's start: find out who is signed in, and show the view that the address names.

/** @import { Me, View } from "./types.js" */

import { readAddress } from "./address.js";
import { ApiError, KEY_REFUSED, forgetKey, json, onSharedKey } from "./api.js";
import { closeDialogs } from "./dialog.js";
import { fill, h, region } from "./dom.js";
import { domainView } from "./domain.js";
import { domainsView } from "./domains.js";
import { keysView } from "./keys.js";
import { linkView } from "./link.js";
import { linksView } from "./links.js";
import { forgetPlace } from "./list-place.js";
import { missesView, statsView, tagsView } from "./reports.js";
import { seesEveryOwner, seesLinks } from "./roles.js";
import { visitorView } from "./shorten.js";
import { signInView } from "./sign-in.js";
import { dropStrayClicks } from "./stray-clicks.js";
import { badge, button, emptyState, errorState, loadingState, retitle, toast } from "./widgets.js";

/** @type {{path: string, label?: string, under?: string, view: View, allowed: (me: Me) => boolean}[]} */
const ROUTES = [
  { path: "/", label: "Links", view: linksView, allowed: seesLinks },
  { path: "/link", under: "/", view: linkView, allowed: seesLinks },
  { path: "/stats", label: "Statistics", view: statsView, allowed: seesLinks },
  { path: "/tags", under: "/stats", view: tagsView, allowed: seesLinks },
  { path: "/misses", under: "/stats", view: missesView, allowed: seesEveryOwner },
  { path: "/keys", label: "Keys", view: keysView, allowed: seesEveryOwner },
  { path: "/domains", label: "Domains", view: domainsView, allowed: seesEveryOwner },
  { path: "/domain", under: "/domains", view: domainView, allowed: seesEveryOwner },
];

/** The caller: null if the server wants a key first, and undefined until it has answered. @type {Me | null | undefined} */
let me;
let generation = 0;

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
  const name = user.owner !== user.role && h("bdi", { class: "who" }, user.owner);
  fill(region("account"), name, badge(user.role), button("Sign out", signOut, { kind: "quiet" }));
  const metricsOnly = () => emptyState("This key only reads metrics", "Sign in with another key to see links.");
  fill(region("view"), route ? route.view(user, parameters) : metricsOnly());
}

function signOut() {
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
  forgetKey();
  toast("Your key is no longer valid. Sign in again.", "bad");
  void start();
});
dropStrayClicks();
onSharedKey(start);
void start();
