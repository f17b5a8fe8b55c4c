#!/bin/sh
# Traces the solver while another process computes on the last rank's GPU, and analyses the trace.
#
# Usage: run.sh [DIR]    DIR (default gpu_device_computation_output) gets the program, the trace and the result.
# ../README.md lists the settings.
set -eu
name=device_computation examples=$(dirname "$0")/..
. "$examples/common.sh"

echo "Solving for $RUN_S s. After $AFTER_S s, another process computes on rank $last_rank's GPU for $DURATION_S s."
solve_disturbed gpu-compute --device "$last_rank"
analyze "$out"
echo "Look for the light block in rank $last_rank's row of accl_calc.png."
