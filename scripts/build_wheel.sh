#!/bin/sh
# usage: build_wheel.sh [DIRECTORY]. Builds a wheel for this kind of processor and glibc 2.28 or newer, into dist/ by default.
# PYTHON must have auditwheel, build, patchelf, setuptools and ziglang; `make wheel` sees to that.
set -eu
python=${PYTHON:-python3}
machine=$(uname -m)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Zig's C compiler links against the symbols of any glibc release, so no old system is needed.
ln -s "$("$python" -c 'import pathlib, ziglang; print(pathlib.Path(ziglang.__file__).with_name("zig"))')" "$scratch/zig"
# Its linker would drop the tables that the tracer finds by their sections.
export CC="$scratch/zig cc -target $machine-linux-gnu.2.28" CFLAGS="${CFLAGS:--O2} -fno-sanitize=undefined" LDFLAGS=-Wl,--build-id,--no-gc-sections
# Zig has no unwinder of GCC's, which the tracer links statically.
UNWINDER=$(gcc -print-file-name=libgcc_eh.a)
export UNWINDER MAKEFLAGS="-j$(nproc)"
# The wheel is built from a source archive, so nothing that another compiler has built gets into it.
"$python" -m build --no-isolation --outdir "$scratch" "$(dirname "$0")/.." >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
# This fails if the wheel needs a newer glibc, or a library that a cluster may lack.
PATH="$("$python" -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH" \
    "$python" -m auditwheel repair --plat "manylinux_2_28_$machine" --only-plat --wheel-dir "${1:-dist}" "$scratch"/*.whl
