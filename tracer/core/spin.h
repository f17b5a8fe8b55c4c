/* A thread that has failed many quick polls in a row spins, and a poll takes about as long as reading the clock twice.
 * So a poll that repeats the one before is only counted, and one in eight reads the clock at its entry. Should one take long
 * after all, its time counts as the gap that follows it. A source that wants this calls, around a poll:
 *
 *     thread = gv_enter_spin(...), and if that is NULL, gv_enter and gv_offer_spin
 *     gv_leave_spin if the former gave the thread and the poll failed; otherwise all that follows gv_enter,
 *     with gv_end_spin after its operations if the former gave the thread
 */
#pragma once
#include "core/calls.h"

#define GV_POLLS_PER_READING 8 /* this many quick polls must fit into the gap that is allowed between two */

GV_INLINE void gv_offer_spin(struct gv_thread *thread, const struct gv_function *function, void *return_address, void *frame) {
    thread->spin.function = function;
    thread->spin.return_address = return_address;
    thread->spin.frame = frame;
    thread->spin.node = thread->node;
}

/* False if the spin ends here, or is interrupted for a sample. */
GV_INLINE bool gv_clock_spin(struct gv_thread *thread) {
    struct gv_spin *spin = &thread->spin;
    int64_t now = gv_ticks(), grown = now - thread->polls.exit;
    if (GV_UNLIKELY((uint64_t)grown > (uint64_t)gv_process.poll_gap_ticks)) {
        spin->quick_polls = 0;
        return false;
    }
    /* The run now ends at this poll's entry, and the time inside it must not grow by more than the run does. */
    thread->polled[0].ticks += gv_least(grown, GV_POLLS_PER_READING * spin->poll_ticks);
    thread->polls.exit = thread->exit = now;
    spin->unclocked = 0;
    return now < thread->sample_due;
}

/* Only where gv_passing_through is false. */
GV_INLINE struct gv_thread *gv_enter_spin(const struct gv_function *function, void *return_address, void *frame, int32_t comm,
                                          int32_t peer) {
    struct gv_thread *thread = gv_self;
    if (!thread) return NULL;
    thread->inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct gv_spin *spin = &thread->spin;
    bool repeats = spin->open && spin->return_address == return_address && spin->frame == frame && spin->function == function;
    if (repeats && (++spin->unclocked < GV_POLLS_PER_READING || gv_clock_spin(thread))) {
        thread->enter = thread->polls.exit;
        thread->counting = false;
        GV_STORE(thread->ring.pending.comm, comm, release);
        GV_STORE(thread->ring.pending.peer, peer, release);
        GV_STORE(thread->ring.pending.enter, thread->enter, release);
        return thread;
    }
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
    return NULL;
}

GV_INLINE void gv_leave_spin(struct gv_thread *thread) {
    GV_STORE(thread->ring.pending.enter, 0, release);
    thread->polled[0].count++;
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
}

GV_INLINE void gv_end_spin(struct gv_thread *thread) {
    if (thread->spin.unclocked) gv_estimate_entry(thread);
}
