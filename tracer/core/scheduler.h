/* The scheduler's view of the calling thread. */
#pragma once
#include "core/descriptor.h"

struct gv_usage {
    int64_t wall_ns, cpu_ns, queue_ns, sleeps, minor_faults, major_faults;
    int64_t switches; /* the times that it left its core, plus 1 */
};

/* From the text of a schedstat file; -1 where the kernel does not tell. */
int64_t gv_parse_queue_ns(const char *line);
void gv_open_schedstat(struct gv_descriptor *schedstat);
/* Also -1 if the file is not open, or no longer. */
int64_t gv_read_queue_ns(struct gv_descriptor *schedstat);
/* Totals since the thread began; `queue_ns` is -1 where the kernel does not tell.
 * `before` is the previous reading, or zeros. */
struct gv_usage gv_read_usage(struct gv_descriptor *schedstat, const struct gv_usage *before);
