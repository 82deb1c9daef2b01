#!/usr/bin/env bash
# Lints and type-checks the console, then drives it in headless Chromium.
set -euo pipefail

npm --prefix tests/console run lint
cargo build --locked --bin shorthop
npm --prefix tests/console test
# At a tiny size, so that it keeps working.
npm --prefix tests/console run measure -- 100 >/dev/null
