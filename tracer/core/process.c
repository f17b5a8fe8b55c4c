/* The process's life as a traced one, from the library's loading to the exit. */
#include <stdlib.h>

#include "core/counters.h"
#include "core/finish.h"
#include "core/fork.h"
#include "core/settings.h"
#include "core/start.h"
#include "core/state.h"
#include "core/thread.h"
#include "core/warn.h"
#include "device/hooks.h"
#include "failures/hooks.h"
#include "files/hooks.h"

static void finish_at_exit(int status, void *unused) {
    (void)unused;
    gv_note_exit(status);
    if (gv_recording_here()) gv_device_check(true);
    if (gv_recording_here() && gv_counters_missed)
        gv_warn("some segments have no counters: they ran on cores of a kind that does not count those events. Bind each rank "
                "to one kind of core.");
    gv_finish(true);
}

static void finish_at_quick_exit(void) { gv_finish(true); }

GV_AFTER_FORK {
    gv_process.main_thread_ended = gv_process.joined_job = false;
    gv_process.size = gv_process.identity.size;
}

static void note_main_thread_ended(void *unused) {
    (void)unused;
    gv_process.main_thread_ended = true;
}

static void read_settings(void) {
    gv_identify(&gv_process.identity);
    int depth = getenv(GV_ENV_DEPTH) ? atoi(getenv(GV_ENV_DEPTH)) : 0;
    if (depth < 1 || depth > GV_MAX_DEPTH) depth = GV_DEFAULT_DEPTH;
    gv_process.stack_depth = gv_process.identity.backtrace ? depth : 1;
    int64_t max_bytes = getenv(GV_ENV_MAX_BYTES) ? atoll(getenv(GV_ENV_MAX_BYTES)) : 0;
    gv_process.max_bytes = max_bytes > 0 ? max_bytes : INT64_MAX;
    gv_process.keep_last_bytes = getenv(GV_ENV_KEEP_LAST_BYTES) ? gv_most(atoll(getenv(GV_ENV_KEEP_LAST_BYTES)), 0) : 0;
    gv_process.thin_after_bytes = getenv(GV_ENV_THIN_AFTER_BYTES) ? gv_most(atoll(getenv(GV_ENV_THIN_AFTER_BYTES)), 0) : INT64_MAX;
    gv_process.rank = gv_process.identity.rank;
    gv_process.size = gv_process.identity.size;
}

/* glibc passes main's arguments to constructors. */
__attribute__((constructor(101))) static void load(int argc, char **argv) {
    GV_PROTECT_CALLER;
    if (!gv_trace_directory()) {
        gv_state = GV_OFF;
        return;
    }
    read_settings();
    gv_prepare_start(argc, argv);
    gv_warn_start();
    gv_follow_forks();
    gv_respect_program_table(gv_ignore_files_of_thread);
    /* Unlike a destructor, this runs after every library's own, which may still call MPI. */
    on_exit(finish_at_exit, NULL);
    at_quick_exit(finish_at_quick_exit);
    pthread_key_t main_thread;
    if (!pthread_key_create(&main_thread, note_main_thread_ended)) pthread_setspecific(main_thread, &gv_process);
    gv_state = gv_threads_start() ? GV_READY : GV_OFF;
}
