#include "core/launchers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/descriptor.h"
#include "core/settings.h"

/* The fields of /proc/PID/stat, counted from the one after the name. */
enum { TERMINAL_FIELD = 5, START_FIELD = 20 };

const char *gv_variable(const char *name) {
    const char *value = name ? getenv(name) : NULL;
    return value ? value : "";
}

/* -1 unless the variable holds a count. */
static long number(const char *name) {
    const char *value = gv_variable(name);
    char *end;
    long parsed = strtol(value, &end, 10);
    return *value && !*end && parsed >= 0 && parsed <= INT32_MAX ? parsed : -1;
}

/* -1 if it cannot be read. */
static long long status_field(pid_t pid, int index) {
    char path[64], status[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    gv_read_file(path, status, sizeof status);
    const char *field = strrchr(status, ')');
    for (int i = 0; field && i < index; i++) field = strchr(field + 1, ' ');
    return field ? atoll(field) : -1;
}

/* Not a batch script, nor an interactive shell: both start many runs. Special steps have huge numbers. */
static bool in_slurm_step(void) {
    long step = number("SLURM_STEP_ID");
    if (step < 0 || !getenv("SLURM_PTY_PORT")) return step >= 0;
    /* Steps inherit that variable from the shell of `srun --pty`, which is task 0, but not its terminal. */
    if (number("SLURM_PROCID") > 0 || number("SLURM_TASK_PID") == getpid()) return true;
    return status_field(getpid(), TERMINAL_FIELD) <= 0 && number("SLURM_STEP_NUM_TASKS") > 1;
}

void gv_find_rank(struct gv_identity *identity) {
    /* Launchers nest, and the outer one's variables stay: the innermost comes first. */
    static const char *const names[][3] = {
        {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
        {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
        {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", NULL},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL},
        {"PMIX_RANK", NULL, NULL},
        {"PALS_RANKID", NULL, "PALS_LOCAL_SIZE"},
    };
    identity->rank = -1;
    identity->size = identity->local_size = 0;
    for (size_t i = 0; i < GV_LENGTH(names); i++) {
        long rank = number(names[i][0]), size = number(names[i][1]);
        if (rank < 0 || (names[i][1] && rank >= size)) continue;
        if (!strcmp(names[i][0], "SLURM_PROCID") && !in_slurm_step()) continue;
        identity->rank = rank;
        identity->size = size < 0 ? 0 : size;
        identity->local_size = gv_most(number(names[i][2]), 0);
        long hosts = gv_most(number("SLURM_STEP_NUM_NODES"), number("FLUX_JOB_NNODES"));
        if (!identity->local_size && hosts > 0) identity->local_size = (identity->size + hosts - 1) / hosts;
        return;
    }
}

/* Process ids repeat, so the start time is added. */
static void name_after_process(struct gv_identity *identity, pid_t pid) {
    long long start = status_field(pid, START_FIELD);
    if (start >= 0) snprintf(identity->run, sizeof identity->run, "hydra-%s-%d-%lld", identity->host, pid, start);
}

/* Every host's proxy is told where mpiexec listens, and no other job that runs at the same time has that port. */
static void name_after_control_port(struct gv_identity *identity, pid_t proxy) {
    char path[64], words[2048];
    snprintf(path, sizeof path, "/proc/%d/cmdline", proxy);
    const char *end = words + gv_read_file(path, words, sizeof words);
    for (const char *word = words, *next; word < end && (next = word + strlen(word) + 1) < end; word = next)
        if (!strcmp(word, "--control-port")) snprintf(identity->run, sizeof identity->run, "hydra-%.200s", next);
}

/* Hydra exports no job id, but the proxy that started this host's ranks is at the other end of PMI_FD. */
static void name_hydra_run(struct gv_identity *identity) {
    struct ucred proxy;
    socklen_t length = sizeof proxy;
    if (getsockopt(number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &proxy, &length) || proxy.pid <= 0) return;
    if (number("MPI_LOCALNRANKS") == number("PMI_SIZE")) name_after_process(identity, proxy.pid);
    else name_after_control_port(identity, proxy.pid);
}

/* The user may pass any id, and the same every time. So it is followed by what tells jobs apart that run at once: the
 * batch job, the port, and the host if there is only one. The @ tells the reader that a later run may have it too. */
static void name_torchrun_run(struct gv_identity *identity) {
    static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"};
    const char *job = "";
    for (size_t i = 0; i < GV_LENGTH(job_variables) && !*job; i++) job = gv_variable(job_variables[i]);
    bool one_host = identity->local_size && identity->local_size == identity->size;
    long job_hosts = number("SLURM_JOB_NUM_NODES");
    if (job_hosts > 0 && number("GROUP_WORLD_SIZE") > job_hosts) job = ""; /* several batch jobs train together */
    snprintf(identity->run, sizeof identity->run, "torchrun-%.80s.%.10s@%.60s%s%s:%.5s", gv_variable("TORCHELASTIC_RUN_ID"),
             gv_variable("TORCHELASTIC_RESTART_COUNT"), job, *job && one_host ? "." : "", one_host ? identity->host : "",
             gv_variable("MASTER_PORT"));
}

/* An id that might repeat is worse than none, since the reader can tell runs apart by their lifetimes. */
void gv_find_run(struct gv_identity *identity) {
#define NAME_RUN(...) snprintf(identity->run, sizeof identity->run, __VA_ARGS__)
    const char *pmix = gv_variable("PMIX_NAMESPACE");
    const char *random_key = gv_variable("OMPI_MCA_orte_precondition_transports");
    identity->run[0] = 0;
    if (*gv_variable(GV_ENV_RUN_ID)) {
        NAME_RUN("%s", gv_variable(GV_ENV_RUN_ID));
    } else if (*gv_variable("TORCHELASTIC_RUN_ID")) {
        name_torchrun_run(identity);
    } else if (getenv("OMPI_COMM_WORLD_RANK")) { /* Open MPI 4's namespace is a number with 16 varying bits */
        if (*random_key) NAME_RUN("mpirun-%s-%08" PRIx64, pmix, gv_hash_text(0, random_key) >> 32);
        else if (*pmix && strspn(pmix, "0123456789") < strlen(pmix)) NAME_RUN("pmix-%s", pmix);
    } else if (*gv_variable("I_MPI_HYDRA_UUID")) {
        NAME_RUN("hydra-%s", gv_variable("I_MPI_HYDRA_UUID"));
    } else if (getenv("MPI_LOCALNRANKS")) {
        name_hydra_run(identity);
    } else if (*gv_variable("PALS_APID")) {
        NAME_RUN("pals-%s", gv_variable("PALS_APID"));
    } else if (*gv_variable("FLUX_JOB_ID")) {
        NAME_RUN("flux-%s", gv_variable("FLUX_JOB_ID"));
    } else if (in_slurm_step()) { /* a requeued job counts its steps from 0 again */
        const char *restarts = gv_variable("SLURM_RESTART_COUNT");
        NAME_RUN("slurm-%s.%s%s%s", gv_variable("SLURM_JOB_ID"), gv_variable("SLURM_STEP_ID"), *restarts ? "-" : "", restarts);
    } else if (strchr(pmix, '@')) { /* PRRTE */
        NAME_RUN("pmix-%s", pmix);
    }
}

void gv_find_attempt(struct gv_identity *identity) {
    struct gv_text keys = {0};
    if (*gv_variable("SLURM_JOB_ID")) {
        gv_text_field(&keys, "batch_job", gv_variable("SLURM_JOB_ID"));
        gv_text_printf(&keys, ",\"requeues\":%" PRId64 ",\"deadline_unix_s\":%lld", gv_most(number("SLURM_RESTART_COUNT"), 0),
                       atoll(gv_variable("SLURM_JOB_END_TIME")));
    }
    if (*gv_variable("TORCHELASTIC_RUN_ID")) {
        gv_text_field(&keys, "elastic_job", gv_variable("TORCHELASTIC_RUN_ID"));
        gv_text_printf(&keys, ",\"restarts\":%" PRId64 ",\"max_restarts\":%" PRId64, gv_most(number("TORCHELASTIC_RESTART_COUNT"), 0),
                       gv_most(number("TORCHELASTIC_MAX_RESTARTS"), 0));
    }
    bool whole = keys.length && !keys.failed && keys.length < sizeof identity->attempt;
    snprintf(identity->attempt, sizeof identity->attempt, "%s", whole ? keys.data : "");
    gv_text_free(&keys);
}
