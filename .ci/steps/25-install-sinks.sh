#!/usr/bin/env bash
# The ClickHouse engine, as a Python library, for the tests of that sink.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

pip_install 'chdb-core~=26.11.1'
