/* The parts of recording a call that are not inlined. */
#include "core/calls.h"

#define POLLS_BEFORE_SPIN 256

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
