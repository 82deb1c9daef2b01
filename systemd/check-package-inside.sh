#!/usr/bin/env bash
# The half of check-package.sh that runs in the container. It installs and purges the package.
set -Eeuo pipefail
[ "$(systemd-detect-virt --container)" = systemd-nspawn ] || {
    echo "run check-package.sh instead" >&2
    exit 2
}
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -n 40 -u "shorthop*"' ERR
cd /root
settings=/etc/shorthop/shorthop.toml
target=https://example.com/printed

follows() { [ "$(curl -sS --max-time 30 -o /dev/null -w '%{redirect_url}' "$@")" = "$target" ]; }
follows_over_http3() {
    timeout 30 gtlsclient --exit-on-all-streams-close --no-quic-dump 127.0.0.1 443 https://sho.test/poster 2>&1 |
        grep -F "[location: $target]"
}
property() { systemctl show shorthop --value --property "$1"; }
clicks() { shorthop show poster --json | tr -d ' \n' | grep -oP '"clicks":\K\d+'; }
eventually() {
    for _ in {1..300}; do "$@" && return; sleep 0.1; done
    return 1
}

echo "== a new install serves, and commands find it"
dpkg --install shorthop.deb
systemctl is-active --quiet shorthop
shorthop add "$target" --alias poster
follows http://127.0.0.1:8080/poster
test -s /usr/share/man/man1/shorthop-serve.1.gz
test -s /usr/share/bash-completion/completions/shorthop

echo "== ports 80 and 443, inside the sandbox"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=sho.test \
    -addext subjectAltName=DNS:sho.test -out /etc/shorthop/cert.pem -keyout /etc/shorthop/key.pem
chown shorthop /etc/shorthop/key.pem
cat >>"$settings" <<'TOML'
base_url = "https://sho.test"
listen = ["0.0.0.0:80"]
tls_listen = ["0.0.0.0:443"]
http3 = true
tls_cert = "cert.pem"
tls_key = "key.pem"
access_log = "/var/log/shorthop/access.log"
workers = 2
TOML
systemctl restart shorthop
follows --cacert /etc/shorthop/cert.pem --resolve sho.test:443:127.0.0.1 https://sho.test/poster
follows_over_http3
pid=$(property MainPID)
[ "$(ps -o user= -p "$pid")" = shorthop ]
grep -qP '^Seccomp:\t2' "/proc/$pid/status"
grep -qP '^CapEff:\t0+400$' "/proc/$pid/status"
grep -qP '^\S+ / \S+ ro' "/proc/$pid/mounts"
grep -qP '^Cpus_allowed_list:\t\d+$' /proc/"$pid"/task/*/status
[ "$(property NFileDescriptorStore)" = 6 ]
journalctl -u shorthop -o cat | grep ' ready ' | tail -n 1

echo "== reload, and the watchdog"
fed=$(property WatchdogTimestampMonotonic)
fed_again() { [ "$(property WatchdogTimestampMonotonic)" != "$fed" ]; }
eventually fed_again
systemctl reload shorthop
eventually grep -q poster /var/log/shorthop/access.log
[ "$(property MainPID)" = "$pid" ]

echo "== restarts and an upgrade, under a connection for each request"
before=$(clicks)
visitor() {
    until [ -e stop ]; do
        curl -s --max-time 60 -H 'Connection: close' -w '%{http_code}\n' 'http://127.0.0.1/poster?[1-100]' || true
    done >"visits.$1"
}
visitor 1 &
visitor 2 &
for workers in 2 3 1; do
    sed -i "s/^workers = .*/workers = $workers/" "$settings"
    sleep 1
    systemctl restart shorthop
done
pid=$(property MainPID)
dpkg --install shorthop.deb
[ "$(property MainPID)" != "$pid" ]
sleep 1
touch stop
wait
sort visits.* | uniq -c
[ "$(sort -u visits.*)" = 302 ]
all_counted() { [ "$(clicks)" = $((before + $(cat visits.* | wc -l))) ]; }
eventually all_counted
follows_over_http3

echo "== a crash refuses no connection either"
systemctl kill --signal=KILL shorthop
follows_over_http3
follows http://127.0.0.1/poster

echo "== the backup unit, and a restore"
systemctl start shorthop-backup.service
systemctl stop shorthop
mv /var/lib/shorthop /var/lib/shorthop.old
shorthop restore /var/lib/shorthop-backups/shorthop-*.backup --data /var/lib/shorthop
systemctl start shorthop
follows http://127.0.0.1/poster
shorthop add "$target"

echo "== socket activation"
systemctl stop shorthop
systemctl start shorthop.socket
follows http://127.0.0.1/poster

echo "== a purge leaves the links"
dpkg --purge shorthop
[ "$(property ActiveState)" = inactive ]
dpkg --install shorthop.deb
follows http://127.0.0.1:8080/poster
echo "all passed"
