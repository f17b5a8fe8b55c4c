#!/bin/sh
# Traces the solver while a busy process shares the last rank's core, and analyses the trace.
#
# Usage: run.sh [DIR]    DIR (default gpu_host_computation_output) gets the program, the trace and the result.
# ../README.md lists the settings.
set -eu
name=host_computation examples=$(dirname "$0")/..
. "$examples/common.sh"

last_core=$(python3 -c 'import os; print(max(os.sched_getaffinity(0)))')
echo "Solving for $RUN_S s. After $AFTER_S s, a busy process shares rank $last_rank's core for $DURATION_S s."
solve_disturbed cpu --cores "$last_core"
analyze "$out"
echo "Look for the light block in rank $last_rank's row of calc.png, and for none in accl_calc.png."
