#!/usr/bin/env bash
# The servers that the cluster's tests start on loopback.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

apt_install postgresql etcd-server haproxy util-linux
pip_install 'patroni[etcd3,psycopg2-binary]'
