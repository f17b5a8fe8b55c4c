#include "core/writer.h"

#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/activities.h"
#include "core/chunk.h"
#include "core/comms.h"
#include "core/descriptor.h"
#include "core/evidence.h"
#include "core/fork.h"
#include "core/futex.h"
#include "core/output.h"
#include "core/state.h"
#include "core/thread.h"
#include "core/wakeup.h"
#include "device/hooks.h"
#include "evidence/observer.h"
#include "evidence/threads.h"
#include "failures/hooks.h"
#include "files/hooks.h"
#include "names/names.h"
#include "network/network.h"
#include "python/hooks.h"
#include "stacks/hooks.h"
#include "python/step_numbers.h"
#include "thin/hooks.h"

#define PERIOD_NS 900000000LL /* with the writing itself, under a second */
#define THINNED_PERIOD_NS (2 * PERIOD_NS) /* the headers of its small tables would otherwise be a third of a thinned trace */
#define EARLY_NS 50000000     /* being awake anyway, the writer may flush this much too soon */
#define FLUSH_TIMEOUT_NS 10000000000LL
#define PAUSE_POLL_US 1000

static _Atomic uint32_t flushes_done;
static _Atomic uint32_t flushes_asked;
static _Atomic(enum gv_flush) flush_kind;
static _Atomic bool running;
static bool started, watches_files;
static _Atomic bool pause_asked;
static _Atomic pid_t companion_tid;
static sem_t settled;
static int start_error;
static struct gv_text text; /* of the status */
static pthread_mutex_t lifetime_lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lifetime_lock);

/* Defined where the program has LeakSanitizer. */
void __lsan_disable(void) __attribute__((weak)), __lsan_enable(void) __attribute__((weak));

GV_AFTER_FORK {
    flushes_asked = flushes_done = 0;
    flush_kind = GV_FLUSH_RUNNING;
    running = pause_asked = false;
    text = (struct gv_text){0};
}

static void describe_pending(struct gv_text *text, struct gv_thread *state) {
    struct gv_pending *pending = &state->ring.pending;
    int64_t enter = GV_LOAD(pending->enter, acquire);
    uint32_t thread = GV_LOAD(pending->thread, acquire), node = GV_LOAD(pending->node, acquire);
    int32_t comm = GV_LOAD(pending->comm, acquire), peer = GV_LOAD(pending->peer, acquire);
    bool sized = GV_LOAD(pending->sized_enter, acquire) == enter;
    int64_t items = GV_LOAD(pending->items, acquire), item_bytes = GV_LOAD(pending->item_bytes, acquire);
    if (!enter || enter != GV_LOAD(pending->enter, acquire)) return; /* it returned meanwhile */
    gv_clock_anchor();
    struct gv_clock_span span = {0};
    gv_text_printf(text, "%s{\"thread\":%u,\"node\":%u,\"enter_ns\":%" PRId64 ",\"comm\":%d,\"peer\":%d",
                   text->data[text->length - 1] == '[' ? "" : ",", thread, node, gv_tick_to_ns(&span, enter),
                   gv_comm_in_file(comm), peer);
    if (sized) gv_text_printf(text, ",\"items\":%" PRId64 ",\"item_bytes\":%" PRId64, items, item_bytes);
    gv_python_describe_if_stuck(text, state);
    gv_text_printf(text, "}");
}

static void write_status(bool ended) {
    text.length = 0;
    gv_text_printf(&text, "{\"state\":\"%s\",\"lost_device_records\":%" PRIu64 ",\"pending\":[", ended ? "ended" : "running",
                   gv_device_lost_count());
    struct gv_thread *thread;
    for (size_t i = 0; !text.failed && (thread = gv_thread_at(i)); i++) describe_pending(&text, thread);
    gv_text_printf(&text, "],\"in_file\":%s", gv_any_thread_in_file() || gv_any_thread_in_storage() ? "true" : "false");
    gv_device_describe(&text);
    gv_describe_memory(&text);
    gv_describe_step_numbers(&text);
    gv_thin_describe(&text);
    if (!ended) gv_python_describe_if_stuck(&text, NULL);
    gv_text_printf(&text, "}");
    if (text.failed) gv_text_free(&text);
    else gv_output_chunk(gv_json_header(GV_CHUNK_STATUS, text.length), text.data);
}

/* Between flushes, buffers with little in them wait: tiny chunks waste space. */
static void drain_rings(bool all, bool flushing, bool ended) {
    struct gv_thread *thread;
    bool keeps_all = gv_process.thin_after_bytes == INT64_MAX;
    if (!keeps_all) gv_thin_calls(all, flushing, ended);
    for (size_t i = 0; keeps_all && (thread = gv_thread_at(i)); i++) {
        struct gv_ring *ring = &thread->ring;
        uint64_t filled = GV_LOAD(ring->head, relaxed) - GV_LOAD(ring->tail, relaxed);
        if (filled > (all ? 0 : gv_wake_slots(ring) / 2)) gv_drain(ring, GV_LOAD(ring->head, acquire));
    }
    gv_device_drain(all);
    gv_drain_activities(all);
    gv_drain_stacks();
    if (all) gv_thin_write();
    if (all) gv_write_evidence();
}

/* After main calls pthread_exit, the process ends with its last thread, which must not be this one. */
static bool retire(void) {
    if (atomic_exchange(&pause_asked, false)) {
        gv_sampler_stop(true);
        running = false;
        return true;
    }
    if (!gv_process.main_thread_ended) return false;
    pthread_mutex_lock(&lifetime_lock);
    running = false; /* first, so that a thread which arrives now is either seen below or starts a new writer */
    bool needed = gv_any_thread_attached() || flushes_asked != flushes_done;
    if (!needed) gv_sampler_stop(true), drain_rings(true, true, false);
    running = needed;
    pthread_mutex_unlock(&lifetime_lock);
    return !needed;
}

static void sleep_until(uint32_t seen_wakes, int64_t deadline_ns) {
    gv_observer_falls_asleep();
    gv_futex_wait(&gv_writer_wakes, seen_wakes, deadline_ns);
    gv_observer_wakes(deadline_ns);
    gv_advance_file_stamp();
}

static void write_until_done(void) {
    gv_observer_start(watches_files);
    gv_sampler_start();
    for (int64_t due_ns = 0; gv_tracing();) {
        uint32_t seen_wakes = gv_writer_wakes, asked = flushes_asked;
        enum gv_flush kind = flush_kind;
        int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
        bool flushing = asked != flushes_done, all = flushing || now_ns >= due_ns - EARLY_NS || gv_memory_has_surged();
        gv_define_failures();
        gv_ask_for_step_numbers(all);
        int64_t observation_ns = gv_observe(flushing);
        gv_watch_network();
        if (all && !flushing) gv_output_gather();
        drain_rings(all, flushing, flushing && kind != GV_FLUSH_RUNNING);
        gv_name_sites(flushing);
        if (all) {
            write_status(flushing && kind != GV_FLUSH_RUNNING);
            gv_output_deliver(flushing);
            due_ns = now_ns + (gv_thinned() && !gv_thin_stands_still(now_ns) ? THINNED_PERIOD_NS : PERIOD_NS);
        }
        if (flushing) {
            if (kind == GV_FLUSH_LAST) break;
            flushes_done = asked;
            gv_futex_wake(&flushes_done);
        }
        if (retire()) return;
        if (gv_tracing()) sleep_until(seen_wakes, gv_least(due_ns, observation_ns));
    }
    gv_stop_recording();
    gv_sampler_stop(gv_process.main_thread_ended);
    flushes_done++;
    gv_futex_wake(&flushes_done);
}

/* A forked child drops the writer's memory as it finds it. That must not count as a leak of the program's. */
static void run_writer(void *unused) {
    (void)unused;
    bool has_thread = gv_runs_aside();
    if (has_thread) gv_output_adopt();
    start_error = has_thread ? 0 : EAGAIN;
    sem_post(&settled);
    if (!has_thread) return;
    if (__lsan_disable) __lsan_disable();
    write_until_done();
    if (__lsan_enable) __lsan_enable();
}

/* The writer's companion stays in the program's descriptor table. It prints the writer's warnings, and it ends last: should
 * the process end with it, the program's exit handlers still find their files. */
static void *accompany(void *unused) {
    companion_tid = syscall(SYS_gettid);
    pthread_setname_np(pthread_self(), gv_writer_name());
    gv_ignore_files_of_thread();
    gv_run_aside(run_writer, NULL);
    return unused;
}

bool gv_writer_start(void) {
    if (running) return true;
    int error = 0;
    pthread_mutex_lock(&lifetime_lock);
    if (!started) watches_files = gv_start_activities() && gv_watch_files();
    started = true;
    if (!running) {
        /* It inherits the mask, and so never takes a signal meant for the program. */
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pthread_t companion;
        sem_init(&settled, 0, 0);
        if (!(error = pthread_create(&companion, NULL, accompany, NULL))) {
            pthread_detach(companion);
            while (sem_wait(&settled)) continue;
            error = start_error;
        }
        running = !error;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_mutex_unlock(&lifetime_lock);
    if (!error) return true;
    gv_warn("cannot start the thread that writes the trace: %s. The program goes on unrecorded; check ulimit -u and -v.",
            strerror(error));
    gv_stop_recording();
    return false;
}

bool gv_writer_pause(void) {
    if (!running) return false;
    pause_asked = true;
    gv_writer_wake();
    int64_t deadline_ns = gv_clock_ns(CLOCK_MONOTONIC) + FLUSH_TIMEOUT_NS;
    while (!syscall(SYS_tgkill, getpid(), companion_tid, 0) && gv_clock_ns(CLOCK_MONOTONIC) < deadline_ns) usleep(PAUSE_POLL_US);
    pause_asked = false;
    usleep(PAUSE_POLL_US); /* the kernel lets go of a thread's id just before it lets go of the thread */
    return !running && gv_tracing();
}

void gv_writer_flush(enum gv_flush kind) {
    enum gv_flush before = flush_kind;
    while (before != GV_FLUSH_LAST && !atomic_compare_exchange_weak(&flush_kind, &before, kind)) continue;
    uint32_t ticket = ++flushes_asked, done;
    if (!gv_writer_start()) return;
    gv_writer_wake();
    int64_t deadline_ns = gv_clock_ns(CLOCK_MONOTONIC) + FLUSH_TIMEOUT_NS;
    while ((int32_t)((done = flushes_done) - ticket) < 0 && gv_tracing() && gv_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        gv_futex_wait(&flushes_done, done, deadline_ns);
}
