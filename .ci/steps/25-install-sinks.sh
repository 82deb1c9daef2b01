#!/usr/bin/env bash
# The ClickHouse engine and the Standard Webhooks library, for the tests of those sinks.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

pip_install 'chdb-core~=26.11.1' standardwebhooks
