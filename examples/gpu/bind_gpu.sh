#!/bin/sh
# Shows each rank on a node a GPU of its own, so that its device 0 is nobody else's.
#
# Usage: mpiexec -n N bind_gpu.sh [jsirun --accl --] PROGRAM [ARGS...]
set -eu

# The launcher's own variable first: under mpiexec, SLURM_LOCALID is that of its daemon.
rank=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${PALS_LOCAL_RANKID:-${LOCAL_RANK:-${SLURM_LOCALID:-}}}}}
if [ -z "$rank" ]; then
    echo "bind_gpu.sh: no local rank is set; start it with mpiexec or srun" >&2
    exit 1
fi

# Choose among the GPUs that the job was given, if it was given a list.
given=${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-}}
device=$rank
if [ -n "$given" ]; then device=$(echo "$given," | cut -d, -f$((rank + 1))); fi
if [ -z "$device" ]; then
    echo "bind_gpu.sh: no GPU is left for local rank $rank among $given; start fewer ranks per node" >&2
    exit 1
fi

export CUDA_VISIBLE_DEVICES="$device" HIP_VISIBLE_DEVICES="$device"
exec "$@"
