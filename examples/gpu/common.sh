# What the tutorials' run.sh share. They set $name and $examples and source this file, which builds the solver in $out.

out=${1:-gpu_${name}_output}
: "${RUN_S:=12}" "${AFTER_S:=6}" "${DURATION_S:=3}" "${MPIEXEC:=mpiexec}" "${SOLVER_ARGS:=}" "${JSIRUN_ARGS:=}"

fail() {
    echo "run.sh: $*" >&2
    exit 1
}

for tool in "$MPIEXEC" jsirun; do
    command -v "$tool" >/dev/null || fail "$tool is not on PATH; the README says how to install gvarp and an MPI"
done
gvarp=gvarp
if ! command -v gvarp >/dev/null; then
    gvarp="python3 -m gvarp"
    python3 -c 'import gvarp' 2>/dev/null || fail "gvarp is not on PATH; the README says how to install it"
fi

# For this one-machine run only: allow root and few cores, and keep off the network. Each MPI ignores the other's.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo HYDRA_LAUNCHER=fork HYDRA_IFACE=lo UCX_TLS=self,sm FI_TCP_IFACE=lo

mkdir -p -- "$out"
out=$(CDPATH='' cd -- "$out" && pwd)
examples=$(CDPATH='' cd -- "$examples" && pwd)
if [ -z "${SOLVER:-}" ]; then
    SOLVER=$out/solver
    "$examples/build.sh" "$SOLVER"
fi
gpus=$("$SOLVER" --count-gpus) && [ "$gpus" -gt 0 ] ||
    fail "this tutorial needs a GPU and found none; examples/host_computation runs without one"
last_rank=$((gpus - 1))
bind=$examples/bind_gpu.sh

# solve DIR RANKS [WRAPPER]: traces the solver into DIR/trace. If $last_core is set, the last rank is pinned to it.
solve() {
    trace=$1/trace ranks=$2
    mkdir -p "$1"
    shift 2
    set -- "$@" jsirun --accl $JSIRUN_ARGS -o "$trace" -- "$SOLVER" --seconds "$RUN_S" $SOLVER_ARGS
    if [ -z "${last_core:-}" ]; then
        "$MPIEXEC" -n "$ranks" "$@"
    elif [ "$ranks" = 1 ]; then
        "$MPIEXEC" -n 1 taskset -c "$last_core" "$@"
    else
        "$MPIEXEC" -n $((ranks - 1)) "$@" : -n 1 taskset -c "$last_core" "$@"
    fi
}

# solve_disturbed LOAD [OPTIONS...]: one rank per GPU, with `gvarp inject LOAD OPTIONS` beside them.
solve_disturbed() {
    $gvarp inject "$@" --after "$AFTER_S" --duration "$DURATION_S" &
    injector=$!
    trap 'kill "$injector" 2>/dev/null' EXIT
    trap 'exit 130' INT TERM
    solve "$out" "$gpus" "$bind"
    trap - EXIT
    wait "$injector"
}

# analyze DIR: analyses DIR/trace into DIR/variance, and lists the pictures.
analyze() {
    $gvarp analyze -i "$1/trace" -o "$1/variance" --force
    echo
    echo "The pictures (lighter is slower):"
    for picture in "$1"/variance/*.png; do echo "  $picture"; done
}
