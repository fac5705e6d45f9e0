#!/bin/sh
# Makes a folder of conda-forge's packages, whatever channels the user has set.
# Usage: conda-create.sh FOLDER PACKAGE... or conda-create.sh FOLDER --file FILE
set -eu

command -v micromamba > /dev/null || {
  cat >&2 << END
error: this target takes its packages from conda-forge, and needs micromamba on the PATH.
That is one program, which needs no root. Install it as its manual says, and run make again.
See "Building on another Linux" in docs/start.md.
END
  exit 1
}

folder=$1
shift
echo "Installing packages from conda-forge in $folder"
micromamba create --yes --prefix "$folder" --override-channels --channel conda-forge "$@" > /dev/null
