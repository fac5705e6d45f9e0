#!/bin/sh
# Installs those of the named Debian packages that are missing. With HEADRACE_SKIP_APT=1 it does
# nothing, for users who have installed the dependencies in another way.
set -eu

[ "${HEADRACE_SKIP_APT:-}" != 1 ] || exit 0

missing=
for package; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2> /dev/null |
    grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

give_up() {
  cat >&2 << END
error: $1
Headrace's build installs its dependencies only on Debian 12, where these are their names:

$(echo $missing | fold -s -w 76 | sed 's/^/  /')

Either build in a Debian 12 container or chroot, or install them yourself and run
make again with HEADRACE_SKIP_APT=1. See "Building on another Linux" in docs/start.md.
END
  exit 1
}

command -v apt-get > /dev/null && command -v dpkg-query > /dev/null ||
  give_up "this system has no apt-get, or no dpkg-query."

echo "Installing system packages:$missing"
sudo=sudo
[ "$(id -u)" -ne 0 ] || sudo=
$sudo apt-get update &&
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing ||
  give_up "apt-get could not install the packages."
