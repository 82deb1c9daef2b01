#!/usr/bin/env bash
# curl runs the manual's examples. Imported configurations are compared with nginx and Apache.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install curl nginx-light apache2-bin
# Two public clients of YOURLS. One pins old versions of what it needs, which other tools here cannot share.
pip_install --no-deps yourls==1.2.3 pyourls3==1.0.1
pip_install requests six logbook represent
