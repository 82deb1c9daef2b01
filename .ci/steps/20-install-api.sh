#!/usr/bin/env bash
# curl runs the manual's examples.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install curl
