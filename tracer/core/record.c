/* The path that every traced call takes. It has no lock, no atomic read-modify-write and no system call;
 * whatever is rare lives in another file. The tracer's own work falls outside a call's duration. */
#include "core/record.h"

#include "core/thread.h"

static GV_COLD int64_t sample_at_entry(struct gv_thread *thread) {
    if (thread->polls.count) gv_close_polls(thread);
    gv_take_sample(thread, false);
    return gv_ticks();
}

struct gv_thread *gv_enter(const struct gv_function *function, void *return_address, int32_t comm, int32_t peer) {
    struct gv_thread *thread = gv_free_thread();
    if (!thread) return NULL;
    thread->inside = true;
    atomic_signal_fence(memory_order_seq_cst); /* a signal handler's calls now pass through */
    if (GV_UNLIKELY(thread->cursor >= thread->attention)) gv_check_room(thread);
    if (thread->counters.open) gv_count_gap_end(thread);
    thread->node = gv_node_at(&thread->sites, function, thread->region, return_address);
    struct gv_pending *pending = &thread->ring.pending;
    GV_STORE(pending->node, thread->node, release);
    GV_STORE(pending->comm, comm, release);
    GV_STORE(pending->peer, peer, release);
    int64_t now = gv_ticks();
    if (GV_UNLIKELY(now >= thread->sample_due)) now = sample_at_entry(thread);
    thread->enter = now;
    GV_STORE(pending->enter, now, release);
    return thread;
}

void gv_returned(struct gv_thread *thread) { thread->exit = gv_ticks(); }

GV_INLINE bool operation_fits(struct gv_thread *thread) {
    if (GV_UNLIKELY(thread->polls.count)) gv_close_polls(thread);
    return !GV_UNLIKELY(thread->cursor >= thread->limit) || gv_extend_limit(thread);
}

struct gv_request gv_operation(struct gv_thread *thread, enum gv_role role, int32_t comm, int32_t peer, int32_t tag,
                               int64_t bytes) {
    if (!operation_fits(thread)) return (struct gv_request){0};
    gv_put(thread, (struct gv_slot){GV_SLOT_OPERATION, role, comm, {peer, tag, bytes}});
    return (struct gv_request){thread->operations++, thread->number, true};
}

void gv_end_request(struct gv_thread *thread, enum gv_role role, struct gv_request request, int32_t peer, int32_t tag,
                    int64_t bytes) {
    if (!request.recorded || !operation_fits(thread)) return;
    gv_put(thread, (struct gv_slot){GV_SLOT_END, role, request.thread - thread->number,
                                    {(uint64_t)peer << 32 | (uint32_t)tag, thread->operations++ - request.number, bytes}});
}

GV_INLINE void begin_gap(struct gv_thread *thread, bool after_failed_poll) {
    if (thread->counters.open) gv_count_gap_begin(thread, after_failed_poll);
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
}

void gv_leave(struct gv_thread *thread) {
    GV_STORE(thread->ring.pending.enter, 0, release);
    if (GV_UNLIKELY(thread->polls.count)) gv_close_polls(thread);
    if (GV_UNLIKELY(thread->exit >= thread->sample_due)) gv_take_sample(thread, true);
    if (GV_UNLIKELY(thread->losing)) {
        if (!thread->lost.count++) thread->lost.enter = thread->enter;
        thread->lost.exit = thread->exit;
    } else {
        gv_commit(thread, thread->node, thread->enter, thread->exit);
    }
    begin_gap(thread, false);
}

/* Where this poll is counted: in the open run, or in a new one. */
GV_INLINE struct gv_polled *place_in_run(struct gv_thread *thread) {
    struct gv_run *run = &thread->polls;
    if (run->count) {
        bool goes_on = thread->enter - run->exit <= gv_process.poll_gap_ticks;
        for (int i = 0; goes_on && i < run->count; i++)
            if (thread->polled[i].node == thread->node) return &thread->polled[i];
        if (!goes_on || run->count == GV_MAX_POLLED_NODES) gv_close_polls(thread);
    }
    if (!run->count) run->enter = thread->enter;
    gv_poll_node(thread->node); /* defined now, so that ending the run at exit takes no lock */
    thread->polled[run->count] = (struct gv_polled){.node = thread->node};
    return &thread->polled[run->count++];
}

void gv_leave_failed_poll(struct gv_thread *thread) {
    if (GV_UNLIKELY(thread->losing)) {
        gv_leave(thread);
        return;
    }
    GV_STORE(thread->ring.pending.enter, 0, release);
    struct gv_polled *polled = place_in_run(thread);
    polled->count++;
    if (thread->exit > thread->enter) polled->ticks += thread->exit - thread->enter;
    thread->polls.exit = thread->exit;
    if (GV_UNLIKELY(thread->exit >= thread->sample_due)) {
        gv_take_sample(thread, true);
        gv_close_polls(thread);
    }
    begin_gap(thread, true);
}
