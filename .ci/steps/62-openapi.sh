#!/usr/bin/env bash
# Checks a running server against its own OpenAPI document, with generated requests.
set -euo pipefail
# shellcheck source=.ci/lib.sh
source .ci/lib.sh

pip_install schemathesis==4.32.5
cargo build --locked --quiet --bin shorthop
binary=$(realpath "${CARGO_TARGET_DIR:-target}/debug/shorthop")

folder=$(mktemp -d)
cd "$folder"
"$binary" serve --data data --listen 127.0.0.1:0 --workers 1 >server.log 2>&1 &
server=$!
trap 'kill "$server" && wait "$server"; rm -rf "$folder"' EXIT
for _ in $(seq 300); do
  [ -e data/server.json ] && break
  sleep 0.1
done
[ -e data/server.json ] || { cat server.log; exit 1; }
url=$(python3 -c 'import json; print(json.load(open("data/server.json"))["api"])')

# Nothing in the document says where a `sid` comes from.
"$binary" add https://example.com/ --alias known --data data
printf '[parameters]\nsid = "known"\n' >schemathesis.toml

# A schema cannot say which URLs, aliases and domains are valid, so a 400 for input that fits it is
# no fault.
check() {
  schemathesis run "$url/api/v1/openapi.json" --header "Authorization: Bearer $(cat data/admin.key)" \
    --checks all --exclude-checks positive_data_acceptance --max-redirects 0 \
    --seed 1 --max-examples 20 --request-timeout 60 --suppress-health-check all "$@"
}

check --exclude-operation-id revokeKey
# Last, as it may revoke the key that it is sent with.
check --include-operation-id revokeKey
