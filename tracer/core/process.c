#include "core/process.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/output.h"
#include "core/settings.h"
#include "core/termination.h"
#include "core/thread.h"
#include "core/warn.h"
#include "core/writer.h"
#include "device/hooks.h"

#define SAMPLE_NS 2000000 /* a sample takes about 3 us, and a time slice is a few ms */
#define POLL_GAP_NS 20000 /* more than this between two polls is work, not waiting */
#define QUICK_POLL_NS 2000 /* from poll to poll; beyond this, timing each costs under 3% */
#define LONG_GAP_NS 50000 /* two system calls cost a few percent of a gap this long */

_Atomic(enum gv_state) gv_state;
struct gv_process gv_process;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(start_lock);
static _Atomic pid_t recording_pid;
/* Copied at load, before the program can change its environment or arguments. */
static char **command, *events, *placeholder;

static char *copy_variable(const char *name) { return getenv(name) ? strdup(getenv(name)) : NULL; }

static void choose_counters(void) {
    struct gv_text missing = {0};
    gv_choose_counters(events ? events : GV_DEFAULT_EVENTS, &missing);
    if (missing.length)
        gv_warn("cannot count %s on this machine, so %s. `gvarp doctor` shows which counters work.", missing.data,
                gv_counter_count ? "only the other counters are recorded" : "call sites alone will tell work apart");
    gv_text_free(&missing);
}

static bool start(void) {
    bool forked = atomic_exchange(&recording_pid, getpid());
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

void gv_stop_recording(void) { gv_state = GV_OFF; }

bool gv_recording_here(void) { return gv_state == GV_RECORDING && recording_pid == getpid(); }

void gv_flush(void) {
    if (!gv_recording_here()) return;
    GV_PROTECT_CALLER;
    if (gv_self) gv_settle(gv_self);
    gv_device_flush(false);
    gv_writer_flush(GV_FLUSH_RUNNING);
}

void gv_flush_interrupted(void) {
    if (gv_recording_here()) gv_writer_flush(GV_FLUSH_RUNNING);
}

void gv_finish(bool for_good) {
    if (!gv_recording_here()) return;
    GV_PROTECT_CALLER;
    /* Inside a call, this may be a signal handler that interrupted a half-written record. */
    if (gv_self && !gv_self->inside) gv_settle(gv_self);
    gv_device_flush(for_good);
    gv_writer_flush(for_good ? GV_FLUSH_LAST : GV_FLUSH_ENDED);
}

static void finish_at_exit(int status, void *unused) {
    (void)status, (void)unused;
    if (gv_recording_here()) gv_device_check(true);
    if (gv_recording_here() && gv_counters_missed)
        gv_warn("some segments have no counters: they ran on cores of a kind that does not count those events. Bind each rank "
                "to one kind of core.");
    gv_finish(true);
}

static void finish_at_quick_exit(void) { gv_finish(true); }

GV_AFTER_FORK {
    gv_process.main_thread_ended = false;
    gv_process.size = gv_process.identity.size;
}

static void note_main_thread_ended(void *unused) {
    (void)unused;
    gv_process.main_thread_ended = true;
}

static void read_settings(int argc, char **argv) {
    gv_identify(&gv_process.identity);
    int depth = getenv(GV_ENV_DEPTH) ? atoi(getenv(GV_ENV_DEPTH)) : 0;
    if (depth < 1 || depth > GV_MAX_DEPTH) depth = GV_DEFAULT_DEPTH;
    gv_process.stack_depth = gv_process.identity.backtrace ? depth : 1;
    int64_t max_bytes = getenv(GV_ENV_MAX_BYTES) ? atoll(getenv(GV_ENV_MAX_BYTES)) : 0;
    gv_process.max_bytes = max_bytes > 0 ? max_bytes : INT64_MAX;
    gv_process.keep_last_bytes = getenv(GV_ENV_KEEP_LAST_BYTES) ? gv_most(atoll(getenv(GV_ENV_KEEP_LAST_BYTES)), 0) : 0;
    gv_process.size = gv_process.identity.size;
    events = copy_variable(GV_ENV_EVENTS);
    gv_process.kernel_params = copy_variable(GV_ENV_KERNEL_PARAMS);
    placeholder = copy_variable(GV_ENV_PLACEHOLDER);
    command = calloc(argc + 1, sizeof *command);
    for (int i = 0; command && i < gv_least(argc, GV_MAX_ARGUMENTS); i++) command[i] = strdup(argv[i]);
}

/* glibc passes main's arguments to constructors. */
__attribute__((constructor(101))) static void load(int argc, char **argv) {
    GV_PROTECT_CALLER;
    if (!getenv(GV_ENV_TRACING) || !getenv(GV_ENV_DIRECTORY)) {
        gv_state = GV_OFF;
        return;
    }
    read_settings(argc, argv);
    gv_warn_start();
    gv_follow_forks();
    /* Unlike a destructor, this runs after every library's own, which may still call MPI. */
    on_exit(finish_at_exit, NULL);
    at_quick_exit(finish_at_quick_exit);
    pthread_key_t main_thread;
    if (!pthread_key_create(&main_thread, note_main_thread_ended)) pthread_setspecific(main_thread, &gv_process);
    gv_state = gv_threads_start() ? GV_READY : GV_OFF;
}
