/* The path that every traced call takes. It has no lock, no atomic read-modify-write and no system call;
 * whatever is rare lives in another file. The tracer's own work falls outside a call's duration.
 * It is a header so that sources inline it. */
#pragma once
#include "core/record.h"
#include "core/thread.h"

/* True inside a traced call, or where tracing is off: a source then passes the call straight on. */
GV_INLINE bool gv_passing_through_at(const void *frame) {
    if (!gv_tracing()) return true;
    return gv_self ? GV_UNLIKELY(gv_self->inside) && gv_still_inside(gv_self, frame) : gv_thread_barred;
}

GV_INLINE bool gv_passing_through(void) { return gv_passing_through_at(NULL); }

/* For a call that may run the program's callbacks, which may never return to it: give the exported function's frame
 * and return address before the real call, and unwatch it afterwards. */
GV_INLINE void gv_watch_frame(struct gv_thread *thread, void *frame, void *return_address) {
    thread->frame_return = return_address;
    thread->frame = frame;
}

GV_INLINE void gv_unwatch_frame(struct gv_thread *thread) { thread->frame = NULL; }

/* gv_enter, for a thread that is known to be free. */
GV_INLINE void gv_enter_thread(struct gv_thread *thread, const struct gv_function *function, void *return_address, int32_t comm,
                               int32_t peer) {
    thread->inside = true;
    atomic_signal_fence(memory_order_seq_cst); /* a signal handler's calls now pass through */
    if (GV_UNLIKELY(thread->cursor >= thread->attention)) gv_check_room(thread);
    if (GV_UNLIKELY(thread->counters.open)) gv_count_gap_end(thread);
    uint32_t node = gv_settled_node(&thread->sites, gv_site_key(function, thread->region, return_address));
    thread->node = node = GV_UNLIKELY(!node) ? gv_find_node(thread, function, return_address) : node;
    struct gv_pending *pending = &thread->ring.pending;
    GV_STORE(pending->node, node, release);
    GV_STORE(pending->comm, comm, release);
    GV_STORE(pending->peer, peer, release);
    int64_t now = gv_ticks();
    if (GV_UNLIKELY(now >= thread->sample_due)) now = gv_sample_at_entry(thread);
    thread->enter = now;
    GV_STORE(pending->enter, now, release);
}

/* NULL if the call is not to be recorded: tracing is off, or the thread is inside a traced call.
 * `comm` and `peer` are what the status shows should the call never return. */
static inline struct gv_thread *gv_enter(const struct gv_function *function, void *return_address, int32_t comm, int32_t peer) {
    struct gv_thread *thread = gv_free_thread();
    if (thread) gv_enter_thread(thread, function, return_address, comm, peer);
    return thread;
}

/* After entering: the size of the call's buffer, for the status. */
GV_INLINE void gv_show_size(struct gv_thread *thread, int64_t items, int64_t item_bytes) {
    struct gv_pending *pending = &thread->ring.pending;
    GV_STORE(pending->items, items, release);
    GV_STORE(pending->item_bytes, item_bytes, release);
    GV_STORE(pending->sized_enter, thread->enter, release);
}

GV_INLINE void gv_returned(struct gv_thread *thread) { thread->exit = gv_ticks(); }

GV_INLINE bool gv_operation_fits(struct gv_thread *thread) {
    if (GV_UNLIKELY(thread->polls.count)) gv_close_polls(thread);
    return !GV_UNLIKELY(thread->cursor >= thread->limit) || gv_extend_limit(thread);
}

GV_INLINE struct gv_request gv_operation(struct gv_thread *thread, enum gv_role role, int32_t comm, int32_t peer, int32_t tag,
                               int64_t bytes) {
    if (!gv_operation_fits(thread)) return gv_skip_operation(thread, role, comm, peer, tag);
    gv_put(thread, (struct gv_slot){GV_SLOT_OPERATION, role, comm, {peer, tag, bytes}});
    return (struct gv_request){thread->operations++, thread->number, true};
}

GV_INLINE void gv_put_end(struct gv_thread *thread, enum gv_role role, struct gv_request request, int32_t peer, int32_t tag,
                          int64_t bytes) {
    gv_put(thread, (struct gv_slot){GV_SLOT_END, role, request.thread - thread->number,
                                    {(uint64_t)peer << 32 | (uint32_t)tag, thread->operations++ - request.number, bytes}});
}

GV_INLINE void gv_end_request(struct gv_thread *thread, enum gv_role role, struct gv_request request, int32_t peer, int32_t tag,
                    int64_t bytes) {
    if (GV_UNLIKELY(!request.recorded || !gv_operation_fits(thread))) gv_skip_end(thread, role, request, peer, tag, bytes);
    else gv_put_end(thread, role, request, peer, tag, bytes);
}

GV_INLINE void gv_begin_gap(struct gv_thread *thread, bool after_failed_poll) {
    if (GV_UNLIKELY(thread->counters.open)) gv_count_gap_begin(thread, after_failed_poll);
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
}

GV_INLINE void gv_leave(struct gv_thread *thread) {
    GV_STORE(thread->ring.pending.enter, 0, release);
    if (GV_UNLIKELY(thread->polls.count || thread->exit >= thread->sample_due || thread->losing)) gv_commit_rarely(thread);
    else gv_commit(thread, thread->node, thread->enter, thread->exit);
    gv_begin_gap(thread, false);
}
