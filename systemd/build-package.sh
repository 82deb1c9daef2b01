#!/usr/bin/env bash
# Builds target/debian/shorthop_*.deb for this machine's architecture, and prints its path.
# Needs cargo-deb (cargo install cargo-deb) and dpkg-dev.
#
# Usage: systemd/build-package.sh [release|dev] [more flags for cargo deb]
set -euo pipefail
cd "$(dirname "$0")/.."

profile=${1:-release}
shorthop=target/${profile/#dev/debug}/shorthop
cargo build --locked --profile "$profile" --bins

manuals=target/manuals
rm -rf "$manuals"
"$shorthop" man-pages "$manuals/man"
"$shorthop-load" man-pages "$manuals/man"
gzip -9n "$manuals"/man/*.1
for shell in bash zsh fish; do
    "$shorthop" completions "$shell" >"$manuals/shorthop.$shell"
done

cargo deb --no-build --profile "$profile" "${@:2}"
