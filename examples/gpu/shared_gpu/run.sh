#!/bin/sh
# Traces one rank alone on a GPU, two ranks on one GPU by mistake and, given two GPUs, the cure.
#
# Usage: run.sh [DIR]    DIR (default gpu_shared_gpu_output) gets the program, the trace and the result.
# ../README.md lists the settings.
set -eu
name=shared_gpu examples=$(dirname "$0")/..
. "$examples/common.sh"

echo "One rank alone on a GPU, for $RUN_S s."
solve "$out/alone" 1
analyze "$out/alone"

echo
echo "Two ranks without a binding, so that both use device 0, for $RUN_S s."
solve "$out/shared" 2
analyze "$out/shared"

echo
if [ "$gpus" -ge 2 ]; then
    echo "Two ranks with bind_gpu.sh, for $RUN_S s."
    solve "$out/bound" 2 "$bind"
    analyze "$out/bound"
else
    echo "This machine has one GPU, so the cure, $bind, is not tried."
fi
