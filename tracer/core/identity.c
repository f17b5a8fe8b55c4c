#include "core/identity.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/descriptor.h"
#include "core/settings.h"

#define MAX_ARGUMENTS 256
#define MAX_ANCESTORS 6 /* a worker, its fork server, the rank, a shell, the launcher's agent, the launcher */
#define MAX_CPUS 8192
#define UUID_LENGTH 36

static const char *variable(const char *name) {
    const char *value = name ? getenv(name) : NULL;
    return value ? value : "";
}

/* -1 unless the variable holds a count. */
static long number(const char *name) {
    const char *value = variable(name);
    char *end;
    long parsed = strtol(value, &end, 10);
    return *value && !*end && parsed >= 0 && parsed <= INT32_MAX ? parsed : -1;
}

/* Not a batch script, nor an interactive shell: both start many runs. Special steps have huge numbers. */
static bool in_slurm_step(void) { return number("SLURM_STEP_ID") >= 0 && !getenv("SLURM_PTY_PORT"); }

static void find_rank(struct gv_identity *identity) {
    /* Launchers nest, and the outer one's variables stay: the innermost comes first. */
    static const char *const names[][2] = {
        {"RANK", "WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
        {"PMIX_RANK", NULL},
        {"PALS_RANKID", NULL},
    };
    identity->rank = -1;
    identity->size = 0;
    for (size_t i = 0; i < GV_LENGTH(names); i++) {
        long rank = number(names[i][0]), size = number(names[i][1]);
        if (rank < 0 || (names[i][1] && rank >= size)) continue;
        if (!strcmp(names[i][0], "SLURM_PROCID") && !in_slurm_step()) continue;
        identity->rank = rank;
        identity->size = size < 0 ? 0 : size;
        return;
    }
}

/* Process ids repeat, so add the start time: the 20th field after the name. */
static void name_after_process(struct gv_identity *identity, pid_t pid) {
    char path[64], status[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    gv_read_file(path, status, sizeof status);
    const char *field = strrchr(status, ')');
    for (int i = 0; field && i < 20; i++) field = strchr(field + 1, ' ');
    if (field) snprintf(identity->run, sizeof identity->run, "hydra-%s-%d-%lld", identity->host, pid, atoll(field));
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

/* An id that might repeat is worse than none, since the reader can tell runs apart by their lifetimes. */
static void find_run(struct gv_identity *identity) {
#define NAME_RUN(...) snprintf(identity->run, sizeof identity->run, __VA_ARGS__)
    const char *torch = variable("TORCHELASTIC_RUN_ID"), *pmix = variable("PMIX_NAMESPACE");
    const char *random_key = variable("OMPI_MCA_orte_precondition_transports");
    identity->run[0] = 0;
    if (*variable(GV_ENV_RUN_ID)) {
        NAME_RUN("%s", variable(GV_ENV_RUN_ID));
    } else if (*torch) { /* "none", or whatever the user passes every time, unless torchrun drew it */
        if (strlen(torch) == UUID_LENGTH) NAME_RUN("torchrun-%s.%s", torch, variable("TORCHELASTIC_RESTART_COUNT"));
    } else if (getenv("OMPI_COMM_WORLD_RANK")) { /* Open MPI 4's namespace is a number with 16 varying bits */
        if (*random_key) NAME_RUN("mpirun-%s-%08" PRIx64, pmix, gv_hash_text(0, random_key) >> 32);
        else if (*pmix && strspn(pmix, "0123456789") < strlen(pmix)) NAME_RUN("pmix-%s", pmix);
    } else if (getenv("MPI_LOCALNRANKS")) {
        name_hydra_run(identity);
    } else if (*variable("PALS_APID")) {
        NAME_RUN("pals-%s", variable("PALS_APID"));
    } else if (*variable("FLUX_JOB_ID")) {
        NAME_RUN("flux-%s", variable("FLUX_JOB_ID"));
    } else if (in_slurm_step()) { /* a requeued job counts its steps from 0 again */
        const char *restarts = variable("SLURM_RESTART_COUNT");
        NAME_RUN("slurm-%s.%s%s%s", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"), *restarts ? "-" : "", restarts);
    } else if (strchr(pmix, '@')) { /* PRRTE */
        NAME_RUN("pmix-%s", pmix);
    }
}

void gv_identify(struct gv_identity *identity) {
    identity->start_ns = gv_clock_ns(CLOCK_MONOTONIC);
    snprintf(identity->directory, sizeof identity->directory, "%s", variable(GV_ENV_DIRECTORY));
    if (gethostname(identity->host, sizeof identity->host)) strcpy(identity->host, "unknown");
    identity->backtrace = !strcmp(variable(GV_ENV_BACKTRACE), "ON");
    identity->pmu = !strcmp(variable(GV_ENV_PMU), "ON");
    identity->accl = !strcmp(variable(GV_ENV_ACCL), "ON");
    find_rank(identity);
    find_run(identity);
}

bool gv_trace_path(const struct gv_identity *identity, char path[PATH_MAX]) {
    char host[sizeof identity->host];
    strcpy(host, identity->host);
    for (char *slash = host; (slash = strchr(slash, '/'));) *slash = '_';
    int64_t now_us = gv_clock_ns(CLOCK_REALTIME) / 1000;
    return snprintf(path, PATH_MAX, "%s/%s.%d.%" PRId64 ".gvt", identity->directory, host, getpid(), now_us) < PATH_MAX;
}

static int64_t unix_offset_ns(void) {
    int64_t offset_ns = 0, narrowest_ns = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before_ns = gv_clock_ns(CLOCK_MONOTONIC), unix_ns = gv_clock_ns(CLOCK_REALTIME);
        int64_t width_ns = gv_clock_ns(CLOCK_MONOTONIC) - before_ns;
        if (width_ns < narrowest_ns) narrowest_ns = width_ns, offset_ns = unix_ns - before_ns - width_ns / 2;
    }
    return offset_ns;
}

/* One boot has one monotonic clock, which a time namespace may shift. */
static void describe_clock(struct gv_text *text, const char *host) {
    char boot[64], offsets[128], clock[256];
    long long shift_s = 0, shift_ns = 0;
    gv_read_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    gv_read_file("/proc/self/timens_offsets", offsets, sizeof offsets);
    sscanf(offsets, "%*s %lld %lld", &shift_s, &shift_ns);
    snprintf(clock, sizeof clock, "%.*s%+lld.%lld", *boot ? UUID_LENGTH : HOST_NAME_MAX, *boot ? boot : host, shift_s, shift_ns);
    gv_text_field(text, "clock", clock);
}

static void describe_cpus(struct gv_text *text) {
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    const char *separator = "";
    gv_text_printf(text, ",\"cpus\":[");
    if (!sched_getaffinity(0, sizeof cpus, cpus))
        for (int cpu = 0; cpu < MAX_CPUS; cpu++)
            if (CPU_ISSET_S(cpu, sizeof cpus, cpus)) gv_text_printf(text, "%s%d", separator, cpu), separator = ",";
    gv_text_printf(text, "]");
}

/* A data loader's workers inherit their parent's rank; this is how the reader tells them from it. */
static void describe_ancestors(struct gv_text *text) {
    gv_text_printf(text, ",\"ancestors\":[");
    for (int i = 0, pid = getppid(); i < MAX_ANCESTORS && pid > 0; i++) {
        char path[64], status[256];
        gv_text_printf(text, "%s%d", i ? "," : "", pid);
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
        gv_read_file(path, status, sizeof status);
        const char *after_name = strrchr(status, ')');
        if (!after_name || sscanf(after_name, ") %*c %d", &pid) != 1) break;
    }
    gv_text_printf(text, "]");
}

static void describe_list(struct gv_text *text, const char *key, const char *const *items, int most) {
    gv_text_printf(text, ",\"%s\":[", key);
    for (int i = 0; items && i < most && items[i]; i++) {
        if (i) gv_text_printf(text, ",");
        gv_text_string(text, items[i]);
    }
    gv_text_printf(text, "]");
}

static const char *boolean(bool value) { return value ? "true" : "false"; }

void gv_describe_process(struct gv_text *text, const struct gv_identity *identity, char *const *command) {
    gv_text_printf(text, "{\"type\":\"process\",\"pid\":%d,\"start_ns\":%" PRId64 ",\"unix_offset_ns\":%" PRId64, getpid(),
                   identity->start_ns, unix_offset_ns());
    gv_text_field(text, "host", identity->host);
    gv_text_field(text, "run", identity->run);
    gv_text_printf(text, ",\"rank\":%d,\"size\":%d,\"rank_source\":\"environment\"", identity->rank, identity->size);
    describe_clock(text, identity->host);
    describe_cpus(text);
    describe_ancestors(text);
    describe_list(text, "command", (const char *const *)command, MAX_ARGUMENTS);
    describe_list(text, "counters", gv_counter_names, gv_counter_count);
    gv_text_printf(text, ",\"options\":{\"pmu\":%s,\"backtrace\":%s,\"accl\":%s}}\n", boolean(identity->pmu),
                   boolean(identity->backtrace), boolean(identity->accl));
}
