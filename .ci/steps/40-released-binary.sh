#!/usr/bin/env bash
# Builds the released version, which the tests of upgrades and of format fences run.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

RELEASED_COMMIT=909fd7d783a5b3ada7783870ae14184058810f91

[ ! -x "$SHORTHOP_RELEASED" ] || exit 0
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive "$RELEASED_COMMIT" | tar -x -C "$tree"
# In this checkout's target folder, so that the two versions share their dependencies.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
cargo build --quiet --locked --bin shorthop --manifest-path "$tree/Cargo.toml" --target-dir "$target"
install -D "$target/debug/shorthop" "$SHORTHOP_RELEASED"
