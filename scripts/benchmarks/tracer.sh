#!/bin/sh
# The tracer's overhead with its default options, in about four minutes. Wants what all.sh wants, but little disk.
set -eu
cd "$(dirname "$0")"
measure() {
    printf '\n%s\n\n' "$*"
    "${PYTHON:-python3}" "$@"
}
measure overhead.py --defaults-only --calls 3000000 --pattern exchange
measure overhead.py --defaults-only --calls 3000000 --pattern allreduce
measure small_writes.py
measure applications.py --defaults-only --programs hpcc --rounds 15
measure applications.py --defaults-only --programs lammps --rounds 9
