# shellcheck shell=bash
# Shared by the steps, which run from the root of the repository.

VENV="$PWD/.ci/cache/venv"
export SHORTHOP_RELEASED="$PWD/.ci/cache/released/shorthop"
export PATH="$VENV/bin:$PATH:/usr/sbin"

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs the Debian packages that are missing.
apt_install() {
  local package missing=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

pip_install() {
  if [ ! -x "$VENV/bin/pip" ]; then
    python3 -m venv "$VENV" || { apt_install python3-venv && python3 -m venv "$VENV"; }
  fi
  "$VENV/bin/pip" install --quiet --disable-pip-version-check "$@"
}
