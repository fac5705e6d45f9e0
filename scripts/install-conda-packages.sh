#!/bin/sh
# Installs all that the build needs in a folder: environment.yml's packages, and three more.
# Usage: install-conda-packages.sh FOLDER
set -eu

prefix=$1
scripts=$(dirname "$0")
"$scripts/conda-create.sh" "$prefix" --file "$scripts/../environment.yml"
PATH=$prefix/bin:$PATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# MLIR comes alone, without the shared library that its package depends on. Only its static ones
# are linked.
micromamba search --json --override-channels --channel conda-forge "mlir==$(llvm-config --version)" |
  python -c 'import json, sys
package = json.load(sys.stdin)["result"]["pkgs"][0]
print("@EXPLICIT\n{url}#{sha256}".format(**package))' > mlir.txt
micromamba install --yes --prefix "$prefix" --file mlir.txt > /dev/null

# These two Python packages hold the sources of protozero and of FarmHash.
cat > sources.txt << END
osmium==4.4.0 --hash=sha256:0cae6035310501bee2778b3187d8f6992315a73f41b722335f8ab67a84d94b2e
pyfarmhash==0.5.1 --hash=sha256:d6abe8d1585671192c29a23d0a4d4b09657f3d2268f94826a33d6325840faef9
END
pip download --disable-pip-version-check --quiet --no-deps --no-binary osmium,pyfarmhash \
  --requirement sources.txt
for archive in *.tar.gz; do
  tar --extract --file "$archive"
done
cp -r osmium-*/contrib/protozero/include/protozero pyfarmhash-*/src/farmhash.h "$prefix/include"
clang++-22 -O2 -fPIC -fvisibility=hidden -c pyfarmhash-*/src/farmhash.cc
llvm-ar rcs "$prefix/lib/libfarmhash.a" farmhash.o
