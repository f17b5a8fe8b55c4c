#include "core/start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/alone.h"
#include "core/clock.h"
#include "core/counters.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/latency.h"
#include "core/output.h"
#include "core/record.h"
#include "core/settings.h"
#include "core/state.h"
#include "device/hooks.h"
#include "failures/hooks.h"

#define SAMPLE_NS 2000000 /* a sample takes about 4 us, and a time slice is a few ms */
#define POLL_GAP_NS 20000 /* more than this between two polls is work, not waiting */
#define QUICK_POLL_NS 2000 /* from poll to poll; beyond this, timing each costs under 3% */
#define LONG_GAP_NS 50000 /* two system calls cost a few percent of a gap this long */

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(start_lock);
static char **command, *placeholder;

static char *copy_variable(const char *name) { return getenv(name) ? strdup(getenv(name)) : NULL; }

void gv_prepare_start(int argc, char **argv) {
    const char *events = copy_variable(GV_ENV_EVENTS);
    gv_watch_first_thread(events ? events : GV_DEFAULT_EVENTS);
    gv_process.kernel_params = copy_variable(GV_ENV_KERNEL_PARAMS);
    placeholder = copy_variable(GV_ENV_PLACEHOLDER);
    command = calloc(argc + 1, sizeof *command);
    for (int i = 0; command && i < gv_least(argc, GV_MAX_ARGUMENTS); i++) command[i] = strdup(argv[i]);
}

static void warn_of_limits(void) {
    if (gv_missing_counters())
        gv_warn("cannot count %s on this machine, so %s. `gvarp doctor` shows which counters work.", gv_missing_counters(),
                gv_counter_count ? "only the other counters are recorded" : "call sites alone will tell work apart");
    if (gv_table_refused)
        gv_warn("the tracer must share the program's file descriptors, which can disturb one that picks their numbers with "
                "dup2. Allow close_range or unshare in the container's seccomp profile.");
}

static void describe_process(void *line) { gv_describe_process(line, &gv_process.identity, command); }

static void create_output(void *created) { *(bool *)created = gv_output_create(placeholder); }

static bool start(void) {
    bool forked = atomic_exchange(&gv_process.recording_pid, getpid()), created;
    gv_prepare_while_alone();
    gv_clock_start();
    gv_prepare_latency();
    gv_process.sample_ticks = gv_ticks_in(SAMPLE_NS);
    gv_process.poll_gap_ticks = gv_ticks_in(POLL_GAP_NS);
    gv_process.quick_poll_ticks = gv_ticks_in(QUICK_POLL_NS);
    gv_process.long_gap_ticks = gv_ticks_in(LONG_GAP_NS);
    gv_run_aside(create_output, &created);
    if (!created) return false;
    if (!forked) warn_of_limits();
    gv_device_check(false);
    struct gv_text line = {0};
    gv_run_aside(describe_process, &line);
    if (gv_process.keep_last_bytes)
        gv_text_printf(&line, "{\"type\":\"process\",\"keep_last_bytes\":%" PRId64 "}\n", gv_process.keep_last_bytes);
    gv_define_first(&line);
    gv_watch_signals();
    return true;
}

bool gv_start_recording(void) {
    if (GV_LOAD(gv_state, acquire) == GV_READY) {
        pthread_mutex_lock(&start_lock);
        enum gv_state ready = GV_READY;
        if (gv_state == ready) atomic_compare_exchange_strong(&gv_state, &ready, start() ? GV_RECORDING : GV_OFF);
        pthread_mutex_unlock(&start_lock);
    }
    return GV_LOAD(gv_state, acquire) == GV_RECORDING;
}
