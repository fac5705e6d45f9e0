#!/bin/sh
# Unpacks Debian's packages for another architecture, with all that they need, into a folder.
# Usage: make-sysroot.sh ARCHITECTURE FOLDER PACKAGE...
set -eu

architecture=$1
root=$2
shift 2

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial" "$root"
apt="apt-get -qq -o APT::Architecture=$architecture -o APT::Architectures=$architecture
  -o Dir::State::Lists=$state/lists -o Dir::State::status=/dev/null -o Dir::Cache=$state
  -o Debug::NoLocking=true -o APT::Sandbox::User=$(id -un)"
$apt update
$apt install --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done

# An absolute link would lead to this machine's own file.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done
