#include "core/identity.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/descriptor.h"
#include "core/launchers.h"
#include "core/secrets.h"
#include "core/settings.h"

#define MAX_CPUS 8192
#define UUID_LENGTH 36

const char *gv_trace_directory(void) {
    if (getenv(GV_ENV_TRACING)) return getenv(GV_ENV_DIRECTORY);
    return strcmp(gv_variable(GV_ENV_SITE), "off") ? getenv(GV_ENV_SITE_DIRECTORY) : NULL;
}

void gv_identify(struct gv_identity *identity) {
    identity->start_ns = gv_clock_ns(CLOCK_MONOTONIC);
    const char *directory = gv_trace_directory();
    snprintf(identity->directory, sizeof identity->directory, "%s", directory ? directory : gv_variable(GV_ENV_DIRECTORY));
    if (gethostname(identity->host, sizeof identity->host)) strcpy(identity->host, "unknown");
    identity->backtrace = !strcmp(gv_variable(GV_ENV_BACKTRACE), "ON");
    identity->pmu = !strcmp(gv_variable(GV_ENV_PMU), "ON");
    identity->accl = !strcmp(gv_variable(GV_ENV_ACCL), "ON");
    identity->record_args = !strcmp(gv_variable(GV_ENV_RECORD_ARGS), "ON");
    gv_find_rank(identity);
    gv_find_run(identity);
    gv_find_attempt(identity);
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
static void describe_ancestors(struct gv_text *text, const int *forked_from) {
    gv_text_printf(text, ",\"ancestors\":[");
    for (int i = 0, pid = *forked_from ? *forked_from : getppid(); i < GV_MAX_ANCESTORS && pid > 0; i++) {
        char path[64], status[256];
        gv_text_printf(text, "%s%d", i ? "," : "", pid);
        if (i + 1 < GV_MAX_ANCESTORS && forked_from[i + 1]) {
            pid = forked_from[i + 1];
            continue;
        }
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

/* Each argument is masked before it is cut, since a cut may take away the @ that marks a password. */
static void describe_command(struct gv_text *text, char *const *command, bool with_values) {
    int count = 0;
    while (command && count < GV_MAX_ARGUMENTS && command[count]) count++;
    gv_text_printf(text, ",\"command\":[");
    for (int i = 0; i < count; i++) {
        char *masked = malloc(2 * strlen(command[i]) + 8);
        if (masked && with_values) gv_mask_secrets(i ? command[i - 1] : "", command[i], masked);
        else if (masked) gv_drop_value((const char *const *)command, count, i, masked);
        if (i) gv_text_printf(text, ",");
        gv_text_string(text, masked ? masked : "");
        free(masked);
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
    gv_text_append(text, identity->attempt, strlen(identity->attempt));
    struct stat namespace;
    if (!stat("/proc/self/ns/pid", &namespace)) gv_text_printf(text, ",\"pid_namespace\":%" PRIu64, (uint64_t)namespace.st_ino);
    describe_cpus(text);
    describe_ancestors(text, identity->forked_from);
    describe_command(text, command, identity->record_args);
    describe_list(text, "counters", gv_counter_names, gv_counter_count);
    gv_text_printf(text, ",\"options\":{\"pmu\":%s,\"backtrace\":%s,\"accl\":%s,\"record_args\":%s}}\n", boolean(identity->pmu),
                   boolean(identity->backtrace), boolean(identity->accl), boolean(identity->record_args));
}
