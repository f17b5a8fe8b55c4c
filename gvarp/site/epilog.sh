# Slurm runs this after every task. A batch job is finished after its script, and any other after its first task.
trap 'exit 0' EXIT
PATH=/usr/bin:/bin
unset LD_PRELOAD
own=$results/$(id -un)
job=$own/$SLURM_JOB_ID
[ -O "$own" ] && [ ! -L "$own" ] && [ -d "$job" ] || exit

# Many jobs record nothing. They should neither wait for Python nor add a job to the queue.
if [ -z "$SLURM_STEP_ID" ]; then
    rmdir "$job/trace" 2>/dev/null && rm -f "$job/batch" && rmdir "$job" 2>/dev/null && exit
    when=now
elif [ ! -e "$job/batch" ] && [ "$SLURM_PROCID" = 0 ]; then
    # A step that is one of several may end while another has yet to record, so its directory stays.
    [ -n "$(find "$job/trace" -name '*.gvt' -print -quit)" ] && mkdir "$job/queued" 2>/dev/null || exit
    when=later
else
    exit
fi

# The user's environment may select another Python, or make the analysis believe that it is one rank of the job.
umask 027
env -i PATH="$slurm_bin:$PATH" HOME="$HOME" PYTHONPATH="$python_path" GVARP_SITE=off ${SLURM_CONF:+SLURM_CONF="$SLURM_CONF"} \
    SBATCH_PARTITION="$SLURM_JOB_PARTITION" ${SLURM_JOB_ACCOUNT:+SBATCH_ACCOUNT="$SLURM_JOB_ACCOUNT"} \
    sh -c 'cd "$0" && exec "$@" > log 2>&1' "$job" "$python" -m gvarp.site.finish "$when" "$job"
