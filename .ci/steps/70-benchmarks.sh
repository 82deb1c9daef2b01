#!/usr/bin/env bash
# Runs the benchmarks at tiny sizes, so that they keep working. No figure is judged here.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install nginx-light haproxy postgresql
# Debian's nginx is too old for the post-quantum key exchange, and conda-forge's is not.
peers="$PWD/.ci/cache/tls-peers"
if command -v micromamba >/dev/null; then
  [ -x "$peers/bin/caddy" ] || micromamba create --yes --quiet --prefix "$peers" --channel conda-forge nginx caddy
  export COMPARE_TLS_PEERS="$peers/bin"
else
  echo "micromamba is not installed, so HTTPS is compared with Debian's nginx, on X25519 only" >&2
fi
cargo test --locked --bench micro
# All but `cold`, which needs the right to make a cgroup.
cargo run --locked --example compare -- --smoke \
  redirects rules creates idle analytics stats latency scale huge restart sharing tls versions import cluster databases drivers \
  takedown neighbours baseline --baseline "$SHORTHOP_RELEASED" >/dev/null
