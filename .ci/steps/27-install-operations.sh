#!/usr/bin/env bash
# An ACME authority and promtool for the tests, and systemd-analyze for the units.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install pebble prometheus systemd procps
