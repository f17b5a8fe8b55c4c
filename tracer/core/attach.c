/* A thread's first traced call, and its end. */
#include "core/fork.h"
#include "core/papi.h"
#include "core/start.h"
#include "core/thread.h"
#include "core/wakeup.h"
#include "core/writer.h"

static pthread_key_t end_of_thread;

static void detach(void *state) {
    GV_PROTECT_CALLER;
    struct gv_thread *thread = state;
    gv_thread_barred = true;
    gv_self = NULL;
    if (gv_tracing()) gv_settle(thread);
    gv_sampling_stop(thread);
    GV_STORE(thread->ring.pending.enter, 0, release);
    thread->attached = false;
    if (gv_process.main_thread_ended) gv_writer_wake();
    gv_thread_barred = false;
}

/* The buffers stay, empty, for the child's own threads. */
GV_AFTER_FORK {
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++) {
        thread->counters.papi_set = GV_PAPI_NONE; /* closing that would stop the parent's */
        gv_sampling_stop(thread);
        thread->ring = (struct gv_ring){.slots = thread->ring.slots, .capacity = thread->ring.capacity};
        thread->attached = thread->open_file = 0;
    }
    pthread_setspecific(end_of_thread, gv_self = NULL);
}

bool gv_threads_start(void) { return !pthread_key_create(&end_of_thread, detach); }

struct gv_thread *gv_attach_thread(void) {
    if (gv_thread_barred) return NULL;
    GV_PROTECT_CALLER;
    gv_thread_barred = true;
    if (!gv_start_recording()) return NULL;
    struct gv_thread *thread = gv_claim_thread();
    if (!thread)
        gv_warn("a thread is not recorded: memory ran out, or over %d threads make traced calls at one time.", GV_MAX_THREADS);
    if (!gv_writer_start() || !thread) return NULL;
    pthread_setspecific(end_of_thread, thread);
    thread->cursor = GV_LOAD(thread->ring.head, relaxed);
    uint64_t wake_slots = gv_wake_slots(&thread->ring);
    thread->next_wake = GV_LOAD(thread->ring.tail, relaxed) + wake_slots;
    gv_put(thread, (struct gv_slot){.type = GV_SLOT_THREAD, .small = thread->number});
    GV_STORE(thread->ring.pending.thread, thread->number, release);
    thread->errno_address = &errno;
    gv_find_stack(thread);
    gv_sampling_start(thread);
    gv_thread_barred = false;
    return gv_self = thread;
}
