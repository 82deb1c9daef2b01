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

"$binary" add https://example.com/ --alias known --data data
cat >schemathesis.toml <<'END'
# Nothing in the document says where a `sid` comes from.
[parameters]
sid = "known"

# A schema cannot say which URLs, aliases and domains are valid, so input that fits it may be a 400.
[checks.positive_data_acceptance]
enabled = false

# A precondition is judged before the values in the body.
[checks.negative_data_rejection]
expected-statuses = [400, 401, 403, 404, 405, 409, 412, 413]

# A batch answers 200, and refuses its bad rows one by one.
[[operations]]
include-operation-id = "createLinks"
checks.negative_data_rejection.enabled = false
END

check() {
  schemathesis run "$url/api/v1/openapi.json" --header "Authorization: Bearer $(cat data/admin.key)" \
    --max-redirects 0 --seed 1 --max-examples 15 --request-timeout 60 --suppress-health-check all "$@"
}

check --exclude-operation-id revokeKey
# Last, as it may revoke the key that it is sent with.
check --include-operation-id revokeKey --phases coverage,fuzzing
