#!/usr/bin/env bash
# The servers that the cluster's tests start on loopback.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

PATRONI_VENV=/opt/shorthop-ci-patroni

apt_install postgresql etcd-server haproxy util-linux openssl python3-venv
# The tests run Patroni as another user, who may be unable to reach this checkout or this user's Python.
as_root /usr/bin/python3 -m venv "$PATRONI_VENV"
as_root "$PATRONI_VENV/bin/pip" install --quiet --disable-pip-version-check 'patroni[etcd3,psycopg2-binary]~=4.1'
as_root chmod -R a+rX "$PATRONI_VENV"
as_root ln -sf "$PATRONI_VENV/bin/patroni" /usr/local/bin/patroni
