/* The parts of recording a call that are not inlined. */
#include "core/calls.h"

#define POLLS_BEFORE_SPIN 256
#define COPY_NS_PER_BYTE 1 /* a slow copy, into pages that are touched for the first time */

uint32_t gv_find_node(struct gv_thread *thread, const struct gv_function *function, void *return_address) {
    return gv_node_at(&thread->sites, function, thread->region, return_address);
}

void gv_commit_rarely(struct gv_thread *thread) {
    if (thread->polls.count) gv_close_polls(thread);
    if (thread->exit >= thread->sample_due) gv_take_sample(thread, true);
    if (thread->losing) {
        if (!thread->lost.count++) thread->lost.enter = thread->enter;
        thread->lost.exit = thread->exit;
    } else {
        gv_commit(thread, thread->node, thread->enter, thread->exit);
    }
}

void gv_skip_end(struct gv_thread *thread, enum gv_role role, struct gv_request request, int32_t peer, int32_t tag, int64_t bytes) {
    if (!request.recorded) {
        if (request.number && role == GV_ROLE_COMPLETE) gv_operation(thread, GV_ROLE_RECEIVE, request.number - 1, peer, tag, bytes);
        /* It was counted when it was posted. */
        if (!request.number && role == GV_ROLE_CANCELLED && thread->losing) thread->skipped.incomplete = true;
    } else if (thread->losing) {
        /* A loss begins with some room left. The few requests that were open then use it, or they would never end. */
        bool fits = thread->cursor - GV_LOAD(thread->ring.head, relaxed) < GV_MAX_CALL_OPERATIONS / 2;
        if (fits && gv_free_slots(thread) > GV_RESERVED_SLOTS) gv_put_end(thread, role, request, peer, tag, bytes);
        else thread->skipped.incomplete = true;
    }
}

/* The poll has just returned, and its operations are in the buffer. If much time has passed since the clock was last read,
 * the poll is given as much of it as copying its messages can have taken, and the rest was the program's own work. */
void gv_estimate_entry(struct gv_thread *thread) {
    int64_t bytes = 0, elapsed = thread->exit - thread->enter;
    for (uint64_t at = GV_LOAD(thread->ring.head, relaxed); at < thread->cursor; at++) {
        const struct gv_slot *slot = &thread->ring.slots[at & (thread->ring.capacity - 1)];
        if (slot->type == GV_SLOT_END) bytes += slot->values[2];
    }
    int64_t most = thread->spin.poll_ticks + gv_ticks_in(bytes * COPY_NS_PER_BYTE);
    if (elapsed > gv_process.poll_gap_ticks && elapsed > most) thread->enter = thread->exit - most;
}

GV_COLD int64_t gv_sample_at_entry(struct gv_thread *thread) {
    if (thread->polls.count) gv_close_polls(thread);
    gv_take_sample(thread, false);
    return gv_ticks();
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

/* Polls that follow other work say nothing about spinning, so that a busy loop keeps its streak across its sends. */
GV_INLINE void judge_spin(struct gv_thread *thread, int64_t gap, int64_t ticks) {
    struct gv_spin *spin = &thread->spin;
    bool repeated = thread->polls.count == 1 && thread->polled[0].count > 1 && thread->node == spin->node;
    bool quick = gap + ticks <= gv_process.quick_poll_ticks;
    if (ticks > gv_process.poll_gap_ticks) spin->quick_polls = 0;
    if (repeated && quick && spin->quick_polls < POLLS_BEFORE_SPIN) spin->quick_polls++;
    spin->open = repeated && quick && spin->quick_polls == POLLS_BEFORE_SPIN;
    spin->poll_ticks = ticks;
    spin->unclocked = 0;
}

void gv_leave_failed_poll(struct gv_thread *thread) {
    if (GV_UNLIKELY(thread->losing)) {
        gv_leave(thread);
        return;
    }
    GV_STORE(thread->ring.pending.enter, 0, release);
    struct gv_polled *polled = place_in_run(thread);
    polled->count++;
    int64_t ticks = thread->exit > thread->enter ? thread->exit - thread->enter : 0;
    polled->ticks += ticks;
    judge_spin(thread, thread->enter - thread->polls.exit, ticks);
    thread->polls.exit = thread->exit;
    if (GV_UNLIKELY(thread->exit >= thread->sample_due)) {
        gv_take_sample(thread, true);
        gv_close_polls(thread);
    }
    gv_begin_gap(thread, true);
}
