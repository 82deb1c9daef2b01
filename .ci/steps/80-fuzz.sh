#!/usr/bin/env bash
# Keeps the fuzz targets building, and runs each briefly.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

tools="$PWD/.ci/cache/cargo-tools"
export PATH="$tools/bin:$PATH"
[ -x "$tools/bin/cargo-fuzz" ] || cargo install --quiet --locked --debug --root "$tools" cargo-fuzz@0.13.2

rustfmt --edition 2024 --check .ci/fuzz/targets/*.rs
.ci/fuzz/prepare.sh
cargo clippy --manifest-path .ci/fuzz/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}" --bins -- -D warnings
# Optimising would take minutes, for a run of seconds.
CARGO_PROFILE_RELEASE_OPT_LEVEL=0 .ci/fuzz/run.sh 5
