#!/bin/sh
# Traces the solver while another process copies to and from the last rank's GPU, and analyses the trace.
#
# Usage: run.sh [DIR]    DIR (default gpu_transfer_output) gets the program, the trace and the result.
# ../README.md lists the settings.
set -eu
name=transfer examples=$(dirname "$0")/..
. "$examples/common.sh"

echo "Solving for $RUN_S s. After $AFTER_S s, another process copies over rank $last_rank's link for $DURATION_S s."
solve_disturbed gpu-copy --device "$last_rank"
analyze "$out"
echo "Look for the light block in rank $last_rank's row of accl_memcpy.png."
