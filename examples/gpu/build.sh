#!/bin/sh
# Builds the solver for CUDA or HIP.
#
# Usage: build.sh PROGRAM
# GPUCC is the compiler (default: nvcc, else hipcc), GPUFLAGS its further flags, and MPICC chooses the MPI.
set -eu

program=${1:?usage: build.sh PROGRAM}
here=$(dirname "$0")
: "${MPICC:=mpicc}" "${GPUFLAGS:=}"
: "${GPUCC:=$(command -v nvcc || command -v /usr/local/cuda/bin/nvcc || command -v hipcc || echo nvcc)}"
for tool in "$GPUCC" "$MPICC"; do
    if ! command -v "$tool" >/dev/null; then
        echo "build.sh: $tool is not on PATH; load your GPU toolkit and MPI, or set GPUCC and MPICC" >&2
        exit 1
    fi
done

# Only paths and libraries: nvcc refuses most other flags of an MPI's wrapper.
set --
for word in $("$MPICC" -show); do
    case $word in
    -I* | -l*) set -- "$@" "$word" ;;
    -L*) set -- "$@" "$word" -Xlinker "-rpath=${word#-L}" ;;
    esac
done
"$GPUCC" -O3 -g $GPUFLAGS -o "$program" "$here/solver.cu" "$@"
