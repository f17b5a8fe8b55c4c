#!/bin/sh
# Traces a small solver on two ranks while a busy process shares rank 1's core, and analyses the trace.
#
# Usage: run.sh [DIR]    DIR (default host_computation_output) gets the program, the trace and the result.
# RUN_S, AFTER_S and DURATION_S set the times; MPICC and MPIEXEC choose the MPI.
set -eu

here=$(dirname "$0")
out=${1:-host_computation_output}
: "${RUN_S:=10}" "${AFTER_S:=4}" "${DURATION_S:=3}" "${MPICC:=mpicc}" "${MPIEXEC:=mpiexec}"

for tool in "$MPICC" "$MPIEXEC" jsirun gvarp variance_analysis taskset python3; do
    if ! command -v "$tool" >/dev/null; then
        echo "run.sh: $tool is not on PATH; 'make demo' in the checkout sets up gvarp and an MPI" >&2
        exit 1
    fi
done

# For this one-machine run only: allow root and few cores, and keep off the network. Each MPI ignores the other's.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo HYDRA_LAUNCHER=fork HYDRA_IFACE=lo UCX_TLS=self,sm FI_TCP_IFACE=lo
# Open MPI gives its core away while it waits if it thinks that cores are short, which a real job's ranks do not.
export OMPI_MCA_mpi_yield_when_idle=0

mkdir -p -- "$out"
out=$(CDPATH='' cd -- "$out" && pwd)
"$MPICC" -O2 -g -o "$out/heat" "$here/heat.c" -lm

# The first and last core that we may use: the least likely to be two threads of one physical core.
first=$(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')
last=$(python3 -c 'import os; print(max(os.sched_getaffinity(0)))')

set -- jsirun --backtrace --pmu -o "$out/trace" -- "$out/heat" "$RUN_S"
if [ "$first" = "$last" ]; then
    echo "There is only one core, so the solver runs on one rank."
    slow=0
    set -- -n 1 taskset -c "$last" "$@"
else
    slow=1
    set -- -n 1 taskset -c "$first" "$@" : -n 1 taskset -c "$last" "$@"
fi

echo "Solving for $RUN_S s. After $AFTER_S s, a busy process shares rank $slow's core for $DURATION_S s."
gvarp inject cpu --after "$AFTER_S" --duration "$DURATION_S" --cores "$last" &
injector=$!
trap 'kill "$injector" 2>/dev/null' EXIT
trap 'exit 130' INT TERM
"$MPIEXEC" "$@"
wait "$injector"
trap - EXIT

echo "In $out/variance/calc.png, look for the light block in rank $slow's row."
variance_analysis -i "$out/trace" -o "$out/variance" --force
