// Lint rules for the console and its tests. Paths are relative to the repository's root.

import js from "@eslint/js";
import globals from "globals";

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"].map((property) => ({
  property,
  message: "Build elements with h(), so that text stays text.",
}));

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-restricted-properties": ["error", ...parsesMarkup],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["tests/console/*.js"], languageOptions: { globals: globals.node } },
];
