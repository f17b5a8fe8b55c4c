/* The threads that are sampled. For the sampler only. */
#pragma once
#include "python/remote.h"
#include "stacks/snapshot.h"

struct gv_target {
    int tid;
    enum gv_whose whose;
    bool ours, listed, refused;
    struct py_process process;
    struct py_thread python; /* without a state if the thread is none of Python's */
    struct gv_descriptor status;
    struct gv_camera camera;
    int64_t clock_ns, looked_ns; /* its CPU clock and the time, at the last look */
    int64_t unbooked_ns;         /* CPU time that no sample stands for yet */
    int64_t due_tick;
    bool active;                 /* it ran for a notable part of the time before the last look */
    struct gv_stack_samples row; /* of a running thread, it waits for its snapshot; of a blocked one, it may still grow */
};

struct gv_targets {
    struct gv_target *all;
    size_t count, capacity;
};

/* Adds the threads and workers that are new, and clears `listed` of those that have gone. */
void gv_update_targets(struct gv_targets *targets, int64_t now_ns);
/* The last target takes its place. */
void gv_remove_target(struct gv_targets *targets, struct gv_target *target);
/* Reads its CPU clock; -1 once it has gone. */
int64_t gv_target_cpu_ns(const struct gv_target *target);
/* Whether it runs or waits for a core. This also finds out whether it is one of the tracer's. */
bool gv_target_runnable(struct gv_target *target);
