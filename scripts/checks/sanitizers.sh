#!/bin/sh
# The tracer's tests under AddressSanitizer and UndefinedBehaviorSanitizer, and its threads under ThreadSanitizer.
# Needs GCC. PYTHON names an interpreter that has the development tools; `make sanitize` provides one.
set -eu
cd "$(dirname "$0")/../.."
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT

# The sanitizers also run in shells, Python and MPI, whose leaks are not ours, and tests ask what a signal's handler is.
# Reports go to files, because some tests expect their program to fail.
signals=handle_segv=0:handle_sigbus=0:handle_sigfpe=0
export ASAN_OPTIONS="detect_leaks=0:verify_asan_link_order=0:$signals:log_path=$reports/asan"
export UBSAN_OPTIONS="print_stacktrace=1:log_path=$reports/ubsan"
export TSAN_OPTIONS="log_path=$reports/tsan"
# Older sanitizers cannot start under the wider address randomization of new kernels.
fixed_addresses=$(setarch -R true 2>/dev/null && echo setarch -R) || true

build() { make -s -j2 -C tracer BUILD="../build/sanitizers/$1" SANITIZE="$2" CFLAGS='-O1 -g1'; }
check() {
    name=$1
    shift
    GVARP_BUILD_DIR="build/sanitizers/$name" $fixed_addresses "${PYTHON:-python3}" -m pytest -q --tb=short "$@"
}

build address address,undefined
build thread thread
status=0
check address tests/mpi -k 'not scalapack and not hpcc and not test_mpi_abi' >"$reports/mpi.txt" 2>&1 &
check thread tests/safety/test_hand_over.py tests/tracer/test_threads.py tests/tracer/test_observer.py || status=1
check address tests/stacks/test_sampling.py tests/tracer tests/safety/test_hand_over.py tests/safety/test_program_unharmed.py -k 'not mpich and not aarch64' || status=1
wait $! || status=1
cat "$reports/mpi.txt"
for report in "$reports"/*san.*; do
    [ ! -e "$report" ] || { cat "$report"; status=1; }
done
exit $status
