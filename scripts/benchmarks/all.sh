#!/bin/sh
# Reruns the benchmarks of docs/performance.md and prints their tables. Wants two quiet cores, 10 GB in TMPDIR, and
# Debian's openmpi-bin, libopenmpi-dev, eztrace, lammps, lammps-examples and hpcc.
set -eu
cd "$(dirname "$0")"
for benchmark in overhead small_writes applications analysis_speed; do
    printf '\n%s.py\n\n' "$benchmark"
    "${PYTHON:-python3}" "$benchmark.py"
done
