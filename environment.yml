# What Headrace is built with on any x86-64 Linux, and so what the portable wheel holds.
# `make PACKAGES=conda` installs it in the build folder. Libraries that take untrusted input, and
# whose interfaces are steady, are left free to get their fixes.
channels: [conda-forge, nodefaults]
dependencies:
  # The oldest glibc that the result runs on, which is the wheel's tag
  - sysroot_linux-64 =2.28
  # The oldest Python for which nanobind uses the stable ABI
  - python =3.12
  - pip

  # Tools
  - clangxx =22.1
  - libstdcxx-devel_linux-64 =14
  - libgcc-devel_linux-64 =14
  - cmake =3.31
  - ninja
  - ccache
  - pkg-config

  # The compiler. scripts/install-conda-packages.sh adds the MLIR of this version.
  - llvmdev =22.1.0
  - lld =22.1.0

  # The runtime and the command
  - cli11 =2.5
  - flatbuffers =25.12
  - fmt =9.1
  - isa-l
  - libzip
  - nlohmann_json =3.12
  - snappy
  - xxhash
  # The launcher's own is used when it runs, and Open MPI 5 serves what was built for 4.
  - openmpi =4.1

  # Host ops
  - eigen =3.4
  - giflib =5
  - icu =78
  - libjpeg-turbo
  - libpng
  - libsentencepiece =0.2.1
  - libutf8proc =2.11
  - libwebp-base
  - re2
  - zlib
  - zstd

  # The server
  - libboost-headers =1.88
  - libgrpc =1.83
  - openssl =3
