#!/usr/bin/env bash
# Fuzzes each named target (by default all) for SECONDS. Needs `cargo install cargo-fuzz`.
# Usage: .ci/fuzz/run.sh SECONDS [http|log|clicks|checkpoint]...
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:?give the number of seconds for each target}
shift
[ $# -gt 0 ] || set -- http log clicks checkpoint

.ci/fuzz/prepare.sh
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

for target in "$@"; do
  options=(-max_total_time="$seconds" -timeout=60 -len_control=20 -verbosity=0 -print_funcs=0 -print_final_stats=1)
  [ ! -f ".ci/fuzz/$target.dict" ] || options+=(-dict=".ci/fuzz/$target.dict")
  # Without a sanitizer, stable Rust can build it. Overflow checks and assertions stay on.
  cargo fuzz run --fuzz-dir .ci/fuzz --sanitizer none --codegen-units 16 "$target" -- "${options[@]}"
done
