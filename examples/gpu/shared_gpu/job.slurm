#!/bin/sh
# The same tutorial as a batch job, on nodes with four GPUs. Not tried on a cluster.
# Submit it from this directory, with gvarp, your MPI and nvcc or hipcc on PATH: sbatch job.slurm
#SBATCH --job-name=gvarp-gpu-shared-gpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=00:10:00
set -eu

out=gpu_shared_gpu_output/$SLURM_JOB_ID
mkdir -p "$out"
../build.sh "$out/solver"

# The mistake: every rank sees all four GPUs, and takes the first.
srun jsirun --accl -o "$out/shared/trace" -- "$out/solver" --seconds 30
srun variance_analysis -i "$out/shared/trace" -o "$out/shared/variance"

# The cure.
srun ../bind_gpu.sh jsirun --accl -o "$out/bound/trace" -- "$out/solver" --seconds 30
srun variance_analysis -i "$out/bound/trace" -o "$out/bound/variance"
