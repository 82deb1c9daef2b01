#!/usr/bin/env bash
# Lints the Python scripts, and tests the Kafka sink against librdkafka's mock cluster.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

scripts=(tests/it/*/*.py bench/agents.py)
pip_install ruff mypy types-PyYAML
ruff check --no-cache --line-length 100 "${scripts[@]}"
ruff format --no-cache --line-length 100 --check "${scripts[@]}"
mypy --strict --ignore-missing-imports --follow-imports skip --cache-dir /dev/null "${scripts[@]}"

apt_install make g++
# Compiles librdkafka unoptimised. CFLAGS itself would rebuild every other crate that has C in it.
export GNUMAKEFLAGS='CFLAGS=-O0\ -g0'
cargo test --locked --features kafka --test it analytics::kafka
cargo clippy --locked --features kafka --lib --test it -- -D warnings
