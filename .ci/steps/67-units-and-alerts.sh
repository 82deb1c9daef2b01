#!/usr/bin/env bash
# Checks the systemd units, their sandboxes, the package's scripts and the alert rules.
set -euo pipefail

# `verify` wants the program to exist, so it gets copies that name the one just built.
units=$(mktemp -d)
trap 'rm -rf "$units"' EXIT
for unit in systemd/*.{service,socket,timer}; do
    sed "s|/usr/bin/shorthop|$PWD/target/debug/shorthop|" "$unit" >"$units/${unit##*/}"
done
# It exits 0 after a warning, such as one for a misspelled key.
complaints=$(systemd-analyze verify --man=no --recursive-errors=no "$units"/* 2>&1) ||
    complaints+=" (failed)"
if [ -n "$complaints" ]; then
    echo "$complaints" >&2
    exit 1
fi
for unit in systemd/*.service; do
    systemd-analyze security --offline=true --threshold=20 "$PWD/$unit" | tail -n 1
done

shellcheck systemd/*.sh systemd/debian/*
promtool check rules systemd/alerts.yml
promtool test rules systemd/alerts.test.yml
