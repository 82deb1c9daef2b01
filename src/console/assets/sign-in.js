// Signing in, with an API key or through the provider.

/** @import { Values } from "./types.js" */

import { ApiError, json, send, storeKey } from "./api.js";
import { h } from "./dom.js";
import { checkbox, form, input } from "./form.js";
import { heading } from "./widgets.js";

const RETURN_ITEM = "shorthop.return";

/** Goes to the view that was asked for before the browser left for the provider. */
export function returnFromProvider() {
  const place = sessionStorage.getItem(RETURN_ITEM);
  sessionStorage.removeItem(RETURN_ITEM);
  if (place && !location.hash) history.replaceState(null, "", place);
}

/** It appears once the server has said that it has a provider. */
function providerButton() {
  const remember = () => sessionStorage.setItem(RETURN_ITEM, location.hash === "#/sign-in" ? "" : location.hash);
  const link = h("a", { class: "button primary", href: "/-/oidc/login", onclick: remember }, "Sign in with your account");
  const element = h("div", { class: "stack provider", hidden: true }, link, h("p", { class: "hint" }, "or use a key"));
  json("GET", "/sign-on").then(({ available }) => (element.hidden = !available), () => {});
  return element;
}

/** @param {() => Promise<void>} signedIn */
export function signInView(signedIn) {
  /** @param {Values} values */
  async function submit(values) {
    const key = String(values.key).trim();
    const unknown = new ApiError(401, "This server does not know that key.", "key");
    if (!/^[!-~]+$/.test(key)) throw unknown;
    await send("GET", "/me", { key }).catch((error) => {
      throw error.status === 401 ? unknown : error;
    });
    storeKey(key, values.lasting === true);
    await signedIn();
  }
  const key = { type: "password", autocomplete: "current-password", required: true, autofocus: true };
  return h(
    "section",
    { class: "card padded sign-in" },
    heading("Sign in", "Make short links, and see how they did."),
    providerButton(),
    form(
      "stack",
      submit,
      input("API key", "key", key, "Ask your admin for one. The first is in admin.key, in the server’s data folder."),
      checkbox("Stay signed in on this device", "lasting"),
      h("button", { class: "button primary" }, "Sign in"),
    ),
  );
}
