#!/usr/bin/env bash
# An ACME authority, promtool and clients of HTTP/2 and HTTP/3 for the tests, and systemd-analyze for the units.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install pebble prometheus systemd procps nghttp2-client
pip_install aioquic
