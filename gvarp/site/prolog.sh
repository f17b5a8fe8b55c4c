# Slurm runs this before every task, batch scripts included, and obeys the lines that it prints.
# A failure here would end the task, so whatever goes wrong only leaves it untraced.
trap 'exit 0' EXIT
PATH=/usr/bin:/bin
echo "unset GVARP_SITE_TRACE" # that of a job which submitted this one
home=${HOME:-$(getent passwd "$(id -u)" | cut -d: -f6)}
[ "$GVARP_SITE" != off ] && [ ! -e "$home/.gvarp-off" ] || exit

# Anyone may make a directory there, so one that has the user's name need not be the user's.
own=$results/$(id -un)
job=$own/$SLURM_JOB_ID
umask 027
mkdir -p "$own" 2>/dev/null && [ -O "$own" ] && [ ! -L "$own" ] && mkdir -p "$job/trace" 2>/dev/null || exit

[ -n "$SLURM_STEP_ID" ] || touch "$job/batch"

# jsirun knows what to add to the user's own preloads and plugins. Its other settings stay out, so that they do not
# become the defaults of a jsirun in the user's script.
loading='LD_PRELOAD|ASAN_OPTIONS|GVARP_ACCL|CUDA_INJECTION64_PATH|NVTX_INJECTION64_PATH|NCCL_PROFILER_PLUGIN'
settings=$("$jsirun" $options -o "$job/trace" -- sh -c '[ -n "$GVARP_TRACING" ] && rm "$GVARP_PLACEHOLDER" && env -0' 2>/dev/null |
    grep -zE "^($loading)=" | tr '\n\0' ' \n')
[ -n "$settings" ] || exit
printf '%s\n' "$settings" "GVARP_SITE_TRACE=$job/trace" | sed 's/^/export /'
