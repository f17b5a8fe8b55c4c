#!/bin/sh
# The same tutorial as a batch job, in which a busy process shares the core of rank 1.
# Submit it from this directory, with gvarp and your MPI on PATH: sbatch job.slurm
#SBATCH --job-name=gvarp-host-computation
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=00:05:00
set -eu

out=host_computation_output/$SLURM_JOB_ID
mkdir -p "$out"
mpicc -O2 -g -o "$out/heat" heat.c -lm

# The injector inherits rank 1's binding, so it needs no --cores.
srun --cpu-bind=threads sh -c '
    if [ "$SLURM_PROCID" = 1 ]; then gvarp inject cpu --after 10 --duration 10 & fi
    exec jsirun --backtrace --pmu -o "$0/trace" -- "$0/heat" 30
' "$out"

srun variance_analysis -i "$out/trace" -o "$out/variance"
