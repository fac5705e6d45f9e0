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
On a Linux other than Debian 12, install micromamba, which needs no root. Then

  make demo PACKAGES=conda      or \`make build\` or \`make install\`, or
  make portable-wheel           for the Python package

takes the compilers and libraries that environment.yml lists from conda-forge.

To use your own instead, run make with HEADRACE_SKIP_APT=1. Debian calls them:

$(echo $missing | fold -s -w 76 | sed 's/^/  /')

See "Building on another Linux" in docs/start.md.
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
