#!/bin/sh
# The tracer's tests under AddressSanitizer and UndefinedBehaviorSanitizer, and its threads under ThreadSanitizer.
# PYTHON names an interpreter that has the development tools. Needs GCC.
set -eu
cd "$(dirname "$0")/../.."
builds=$PWD/build/sanitizers
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT

# The sanitizers also run in shells, Python and MPI, whose leaks are not ours. Reports go to files, because some tests
# expect their program to fail. Tests preload libraries of their own, and ask what a signal's handler is.
export ASAN_OPTIONS="detect_leaks=0:verify_asan_link_order=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:log_path=$reports/asan"
export UBSAN_OPTIONS="print_stacktrace=1:log_path=$reports/ubsan"
export TSAN_OPTIONS="log_path=$reports/tsan"

build() { make -s -C tracer BUILD="$builds/$1" SANITIZE="$2" CFLAGS='-O1 -g1'; }
check() {
    export GVARP_BUILD_DIR="$builds/$1"
    shift
    "${PYTHON:-python3}" -m pytest -q -p no:cacheprovider "$@"
}

status=0
# Without address randomization: older ThreadSanitizers cannot start under the wider one of new kernels.
(build thread thread && export GVARP_BUILD_DIR="$builds/thread" &&
    $(setarch -R true 2>/dev/null && echo setarch -R) "${PYTHON:-python3}" -m pytest -q -p no:cacheprovider \
        tests/safety/test_hand_over.py tests/tracer/test_threads.py) >"$reports/thread.txt" 2>&1 &
threads=$!
build address address,undefined
check address tests/tracer tests/mpi tests/safety/test_hand_over.py tests/safety/test_program_unharmed.py \
    -k 'not scalapack and not hpcc and not test_mpi_abi' "$@" || status=1
wait $threads || status=1
cat "$reports/thread.txt"
for report in "$reports"/*san.*; do
    [ ! -e "$report" ] || { cat "$report"; status=1; }
done
exit $status
