#!/usr/bin/env bash
# curl runs the manual's examples. Imported configurations are compared with nginx and Apache.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install curl nginx-light apache2-bin
