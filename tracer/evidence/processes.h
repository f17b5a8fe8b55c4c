/* The host's other processes, and what each ran since the previous scan. Of a process, only its name, id, parent, times
 * and cores are read: never its arguments or environment. For the writer only. */
#pragma once
#include "evidence/proc.h"

/* What the threads of one process ran on one core. */
struct gv_use {
    int pid, cpu;
    char name[GV_TASK_NAME_BYTES];
    int64_t cpu_ns;
    int64_t age_ns; /* of a process that is new since the previous scan, else -1 */
    int64_t importance; /* for the caller */
};

struct gv_scan {
    struct gv_use *uses;
    size_t count, capacity;
    int64_t ended_ns;     /* CPU time of processes that ended, which no scan saw them use */
    struct gv_use parent; /* the parent of most of that */
};

/* The result lasts until the next scan. The first one, and one that fails, find no uses. */
struct gv_scan *gv_scan_processes(void);
/* Whether it is a process of this job that records, or a descendant of one. */
bool gv_is_own_process(int pid);
