#!/bin/sh
# The example on two nodes with four GPUs each, in a container that has PyTorch and gvarp. It has run on Slurm without those.
# Submit it from this directory: IMAGE=pytorch-gvarp.sif sbatch job.slurm
#SBATCH --job-name=gvarp-training
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=00:10:00
set -eu

out=$PWD/training_output/$SLURM_JOB_ID
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

srun apptainer exec --nv --bind "$PWD" "$IMAGE" \
    jsirun --accl --run-id "$SLURM_JOB_ID" -o "$out/trace" -- \
    torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 4 --rdzv-backend c10d --rdzv-endpoint "$first:29500" \
    --rdzv-id "$SLURM_JOB_ID" train.py --workers 2 --straggler loader

apptainer exec --bind "$PWD" "$IMAGE" variance_analysis -i "$out/trace" -o "$out/variance"
