#include "core/start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/output.h"
#include "core/record.h"
#include "core/settings.h"
#include "core/state.h"
#include "core/termination.h"
#include "device/hooks.h"

#define SAMPLE_NS 2000000 /* a sample takes about 4 us, and a time slice is a few ms */
#define POLL_GAP_NS 20000 /* more than this between two polls is work, not waiting */
#define QUICK_POLL_NS 2000 /* from poll to poll; beyond this, timing each costs under 3% */
#define LONG_GAP_NS 50000 /* two system calls cost a few percent of a gap this long */

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(start_lock);
static char **command, *events, *placeholder;

static char *copy_variable(const char *name) { return getenv(name) ? strdup(getenv(name)) : NULL; }

void gv_prepare_start(int argc, char **argv) {
    events = copy_variable(GV_ENV_EVENTS);
    gv_process.kernel_params = copy_variable(GV_ENV_KERNEL_PARAMS);
    placeholder = copy_variable(GV_ENV_PLACEHOLDER);
    command = calloc(argc + 1, sizeof *command);
    for (int i = 0; command && i < gv_least(argc, GV_MAX_ARGUMENTS); i++) command[i] = strdup(argv[i]);
}

static void choose_counters(void) {
    struct gv_text missing = {0};
    gv_choose_counters(events ? events : GV_DEFAULT_EVENTS, &missing);
    if (missing.length)
        gv_warn("cannot count %s on this machine, so %s. `gvarp doctor` shows which counters work.", missing.data,
                gv_counter_count ? "only the other counters are recorded" : "call sites alone will tell work apart");
    gv_text_free(&missing);
}

static bool start(void) {
    bool forked = atomic_exchange(&gv_process.recording_pid, getpid());
    gv_clock_start();
    gv_process.sample_ticks = gv_ticks_in(SAMPLE_NS);
    gv_process.poll_gap_ticks = gv_ticks_in(POLL_GAP_NS);
    gv_process.quick_poll_ticks = gv_ticks_in(QUICK_POLL_NS);
    gv_process.long_gap_ticks = gv_ticks_in(LONG_GAP_NS);
    if (!gv_output_create(placeholder)) return false;
    if (gv_process.identity.pmu && !forked) choose_counters();
    gv_device_check(false);
    struct gv_text line = {0};
    gv_describe_process(&line, &gv_process.identity, command);
    if (gv_process.keep_last_bytes)
        gv_text_printf(&line, "{\"type\":\"process\",\"keep_last_bytes\":%" PRId64 "}\n", gv_process.keep_last_bytes);
    gv_define_first(&line);
    gv_watch_termination();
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
