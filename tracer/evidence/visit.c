#include "evidence/visit.h"

#include "core/clock.h"
#include "core/reference.h"
#include "evidence/proc.h"

static int64_t reference_ps_on(int cpu) {
    int64_t ticks = sched_getcpu() == cpu ? gv_time_reference() : 0;
    return gv_ticks_to_ps(ticks);
}

int64_t gv_reference_ps_beside(int tid, int cpu) {
    if (sched_getcpu() == cpu) return reference_ps_on(cpu);
    struct gv_cores home, there = {0};
    gv_add_core(&there, cpu);
    /* Beside a real-time thread, the writer would never get the core. */
    int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
    if (policy != SCHED_OTHER && policy != SCHED_BATCH) return 0;
    if (sched_getaffinity(0, sizeof home, home.sets) || sched_setaffinity(0, sizeof there, there.sets)) return 0;
    int64_t reference_ps = reference_ps_on(cpu);
    sched_setaffinity(0, sizeof home, home.sets);
    return reference_ps;
}
