/* A thread that has failed many quick polls in a row spins, and a poll takes about as long as reading the clock twice.
 * So a poll that repeats the one before is only counted, with one reading at its entry. Should it take long after all,
 * its time counts as the gap that follows it. A source that wants this calls, around a poll:
 *
 *     thread = gv_enter_spin(...), and if that is NULL, gv_enter and gv_offer_spin
 *     gv_leave_spin if the former gave the thread and the poll failed; otherwise all that follows gv_enter
 */
#pragma once
#include "core/calls.h"

GV_INLINE void gv_offer_spin(struct gv_thread *thread, const struct gv_function *function, void *return_address, void *frame) {
    thread->spin.function = function;
    thread->spin.return_address = return_address;
    thread->spin.frame = frame;
    thread->spin.node = thread->node;
}

/* Only where gv_passing_through is false. */
GV_INLINE struct gv_thread *gv_enter_spin(const struct gv_function *function, void *return_address, void *frame, int32_t comm,
                                          int32_t peer) {
    struct gv_thread *thread = gv_self;
    if (!thread) return NULL;
    thread->inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct gv_spin *spin = &thread->spin;
    if (spin->open && spin->return_address == return_address && spin->frame == frame && spin->function == function) {
        int64_t now = gv_ticks(), since = now - thread->enter;
        if (GV_UNLIKELY((uint64_t)since > (uint64_t)gv_process.poll_gap_ticks)) {
            spin->quick_polls = 0;
        } else if (now < thread->sample_due) {
            thread->enter = now;
            thread->counting = false;
            GV_STORE(thread->ring.pending.comm, comm, release);
            GV_STORE(thread->ring.pending.peer, peer, release);
            GV_STORE(thread->ring.pending.enter, now, release);
            return thread;
        }
    }
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
    return NULL;
}

GV_INLINE void gv_leave_spin(struct gv_thread *thread) {
    GV_STORE(thread->ring.pending.enter, 0, release);
    thread->polled[0].count++;
    /* The run now ends at this poll's entry, and the time inside it must not grow by more than the run does. */
    int64_t grown = thread->enter - thread->polls.exit;
    thread->polled[0].ticks += grown < thread->spin.poll_ticks ? grown : thread->spin.poll_ticks;
    thread->polls.exit = thread->exit = thread->enter;
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
}
