#!/bin/sh
# Traces the solver undisturbed, with one rank per GPU, and analyses the trace.
#
# Usage: run.sh [DIR]    DIR (default gpu_normal_output) gets the program, the trace and the result.
# ../README.md lists the settings.
set -eu
name=normal examples=$(dirname "$0")/..
. "$examples/common.sh"

echo "Solving for $RUN_S s on $gpus GPU(s), undisturbed."
solve "$out" "$gpus" "$bind"
analyze "$out"
