#!/usr/bin/env bash
# Runs the tests of routes, rates, counts and logs again, over HTTP/2 and over HTTP/3.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

for version in 2 3; do
  SHORTHOP_TEST_HTTP=$version cargo test --locked --test it -- \
    api:: console:: operations::logs operations::metrics operations::versions::the_other
done
