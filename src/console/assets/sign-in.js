// Signing in with an API key.

/** @import { Values } from "./types.js" */

import { ApiError, send, storeKey } from "./api.js";
import { h } from "./dom.js";
import { checkbox, form, input } from "./form.js";
import { heading } from "./widgets.js";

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
    form(
      "stack",
      submit,
      input("API key", "key", key, "Ask your admin for one. The first is in admin.key, in the server’s data folder."),
      checkbox("Stay signed in on this device", "lasting"),
      h("button", { class: "button primary" }, "Sign in"),
    ),
  );
}
