/* Every thread of the program, as the scheduler sees it. */
#pragma once
#include "evidence/proc.h"

/* What the threads did in a span. */
struct gv_thread_summary {
    size_t rows;
    struct gv_cores busy_cores; /* where threads ran */
    int64_t longest_ns;         /* the most that one thread ran or waited */
    int64_t reference_ps; /* the slowest that was measured, if no thread took a sample itself; or 0 */
    /* Of the threads that waited for a core for a notable part of the span: */
    int64_t queue_ns;
    struct gv_cores waited_on, allowed;
    int64_t own_ns; /* what this process, with the tracer, used of their allowed cores */
};

/* False where the kernel does not tell. */
bool gv_find_threads(void);
bool gv_queue_time_known(void);
/* Adds a row for each thread that did anything since the previous call. */
void gv_sample_threads(int64_t time_ns, int64_t span_ns, struct gv_thread_summary *summary);
/* Whether a thread spent the whole last span waiting for storage. */
bool gv_any_thread_in_storage(void);
