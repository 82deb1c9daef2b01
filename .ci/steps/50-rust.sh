#!/usr/bin/env bash
# Format, lints, and the README's test command.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install shellcheck
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo test
