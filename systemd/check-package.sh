#!/usr/bin/env bash
# Boots a throwaway Debian under systemd-nspawn, with no network but its own loopback, and runs
# check-package-inside.sh there: install, serve, restart and upgrade under load, back up, purge.
# Needs root, debootstrap and systemd-container.
#
# Usage: systemd/check-package.sh PACKAGE.deb [TREE]
# TREE is a Debian tree to copy; it is made first if absent (default: target/debian-tree).
set -euo pipefail

package=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
tree=${2:-$here/../target/debian-tree}
[ -d "$tree" ] || debootstrap --variant=minbase \
    --include=systemd,dbus,curl,ca-certificates,openssl,procps,ngtcp2-client bookworm "$tree"

machine=$(mktemp -d)
trap 'rm -rf --one-file-system "$machine"' EXIT
cp -a "$tree/." "$machine"
cp "$package" "$machine/root/shorthop.deb"
cp "$here/check-package-inside.sh" "$machine/root/"
cat >"$machine/etc/systemd/system/check.service" <<'UNIT'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
ExecStart=/root/check-package-inside.sh
StandardOutput=file:/root/check.log
UNIT

timeout 600 systemd-nspawn --quiet --directory "$machine" --machine "shorthop-check-$$" \
    --register=no --keep-unit --link-journal=no --private-network --console=passive \
    --boot -- --unit=check.service >"$machine/root/boot.log" 2>&1 || tail "$machine/root/boot.log"
cat "$machine/root/check.log"
[ "$(tail -n 1 "$machine/root/check.log")" = "all passed" ]
