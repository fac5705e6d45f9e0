#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu

missing=
for package; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2> /dev/null |
    grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
sudo=sudo
[ "$(id -u)" -ne 0 ] || sudo=
$sudo apt-get update
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing
