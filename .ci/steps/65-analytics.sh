#!/usr/bin/env bash
# Lints the ClickHouse front, and tests the Kafka sink against librdkafka's mock cluster.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

front=tests/it/analytics/clickhouse_front.py
pip_install ruff mypy
ruff check --no-cache --line-length 100 "$front"
ruff format --no-cache --line-length 100 --check "$front"
mypy --strict --ignore-missing-imports --follow-imports skip --cache-dir /dev/null "$front"

apt_install make g++
# Compiles librdkafka unoptimised. CFLAGS itself would rebuild every other crate that has C in it.
export GNUMAKEFLAGS='CFLAGS=-O0\ -g0'
cargo test --locked --features kafka --test it analytics::kafka
cargo clippy --locked --features kafka --lib --test it -- -D warnings
