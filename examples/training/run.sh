#!/bin/sh
# Trains a graph neural network on two ranks while rank 1's data loader is starved for one epoch, and analyses the trace.
#
# Usage: run.sh [DIR [OPTION...]]    DIR (default training_output) gets the trace and the result; options go to train.py.
set -eu

here=$(dirname "$0")
out=${1:-training_output}
[ $# -eq 0 ] || shift

for tool in torchrun python3 jsirun variance_analysis; do
    if ! command -v "$tool" >/dev/null; then
        echo "run.sh: $tool is not on PATH; install gvarp and PyTorch into one environment, and activate it" >&2
        exit 1
    fi
done

# For this one-machine run only: keep off the network, and give each rank one thread.
export GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo OMP_NUM_THREADS=1

accl=
if python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then accl=--accl; fi

torchrun --nproc-per-node "${RANKS:-2}" --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 \
    --no-python jsirun $accl -o "$out/trace" -- python3 "$here/train.py" --straggler loader "$@"
variance_analysis -i "$out/trace" -o "$out/variance" --force

echo
echo "Look for the light block in rank 1's row of $out/variance/calc.png"
