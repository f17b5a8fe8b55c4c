/* Follows the calls in one thread's buffer. Once the trace is thinned, the newest slots stay there for a window. */
#pragma once
#include "core/ring.h"
#include "thin/slices.h"

#define GV_WINDOW_SLOTS 4096 /* about 2,000 calls, and 25 KB of the trace */

struct gv_follower {
    struct gv_ring *ring;
    uint32_t index, thread, node; /* `node` is the last call's */
    uint64_t position, head;      /* the next slot, and how far this round goes */
    uint64_t unwritten;           /* no window reaches back beyond this slot */
    uint64_t operations;
    int64_t calls; /* that have been summed, without polls */
    int64_t exit_ns;
    int64_t progress_ns;              /* the last return from a call that is no poll */
    uint64_t last_edge, progress_edge; /* their keys */
    bool polls;                       /* the last call was a run of polls */
    struct gv_slicer slicer;
    int64_t ordinals[GV_WINDOW_SLOTS]; /* by the number of an operation */
};

/* Of all threads, without polls and without the launches that can rest. */
int64_t gv_summed_calls(void);
/* NULL past the last one. */
struct gv_follower *gv_follower_at(size_t index);
/* Takes all threads' calls that returned by the tick, in the order of their returns. */
void gv_follow_until(int64_t tick);
/* Gives the thread's last calls their rows, so that a job that is killed shows where it was. */
void gv_flush_last_calls(struct gv_follower *follower);
