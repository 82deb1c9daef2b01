#!/usr/bin/env bash
# Installs what the console's checks need: a browser, a QR reader and the npm packages.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install chromium fonts-liberation zbar-tools
command -v npm >/dev/null || apt_install nodejs npm
npm --prefix tests/console ci --ignore-scripts --no-audit --no-fund
