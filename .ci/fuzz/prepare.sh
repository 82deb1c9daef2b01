#!/usr/bin/env bash
# Writes the fuzz package's modules.rs, Cargo.toml and Cargo.lock from the main package, so that a
# new module or dependency needs no change here. The package holds only the lowest modules of
# docs/architecture.md. Instrumenting the rest, with its TLS and SQLite, would take many times longer.
set -euo pipefail
cd "$(dirname "$0")"

modules=(clicks http link pattern store limits.rs)
# These need the cryptography library, which takes minutes to build.
left_out_of_sys='crypto|http_client'

# Leaves an unchanged file alone, so that Cargo does not build again.
write() {
  local text
  text=$(cat)
  [ -f "$1" ] && [ "$text" = "$(cat "$1")" ] || printf '%s\n' "$text" >"$1"
}

{
  echo '#![allow(dead_code, reason = "the modules that use it are left out")]'
  for module in "${modules[@]}"; do
    path=../../src/$module
    [ -f "$path" ] || path+=/mod.rs
    echo "#[path = \"$path\"] pub mod ${module%.rs};"
  done
  echo '#[path = "../../src/sys"] pub mod sys {'
  grep -Ev "mod ($left_out_of_sys);" ../../src/sys/mod.rs
  echo '}'
} | write modules.rs

# A dependency is taken if the code names it outside of its unit tests.
code=$(
  find "${modules[@]/#/../../src/}" ../../src/sys ../../tests/it/http/rig.rs targets -name '*.rs' |
    grep -Ev "/sys/($left_out_of_sys)\b" | xargs sed -s "/^mod tests {/,\$d"
)
{
  cat package.toml
  sed -n '/^\[dependencies\]/,/^\[/{/^[a-z]/p}' ../../Cargo.toml | while read -r name rest; do
    if ! grep -q "^$name = " package.toml && grep -Eq "\b${name//-/_}::" <<<"$code"; then
      echo "$name $rest"
    fi
  done
} | write Cargo.toml

# Cargo drops what is not needed, and keeps the versions of the rest.
cp ../../Cargo.lock Cargo.lock
