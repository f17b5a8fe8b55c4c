#!/bin/sh
# The same tutorial as a batch job, on nodes with four GPUs. Not tried on a cluster.
# Submit it from this directory, with gvarp, your MPI and nvcc or hipcc on PATH: sbatch job.slurm
#SBATCH --job-name=gvarp-gpu-host-computation
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=00:10:00
set -eu

out=gpu_host_computation_output/$SLURM_JOB_ID
mkdir -p "$out"
../build.sh "$out/solver"

# The injector inherits rank 1's binding, so it needs no --cores.
srun --cpu-bind=threads ../bind_gpu.sh sh -c '
    if [ "$SLURM_PROCID" = 1 ]; then gvarp inject cpu --after 10 --duration 10 & fi
    exec jsirun --accl -o "$0/trace" -- "$0/solver" --seconds 30
' "$out"

srun variance_analysis -i "$out/trace" -o "$out/variance"
