#!/usr/bin/env bash
# Runs the benchmarks at tiny sizes, so that they keep working. No figure is judged here.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install nginx-light haproxy postgresql
cargo test --locked --bench micro
# All but `cold`, which needs the right to make a cgroup.
cargo run --locked --example compare -- --smoke \
  redirects creates idle analytics stats latency scale huge sharing tls import cluster drivers \
  baseline --baseline "$SHORTHOP_RELEASED" >/dev/null
