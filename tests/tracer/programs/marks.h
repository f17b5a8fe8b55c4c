/* Regions make a trace without MPI. The symbols are weak, so the programs also run untraced. */
#pragma once
#include <stdint.h>
#include <time.h>

__attribute__((weak)) void gvarp_region_begin(const char *name, int64_t work);
__attribute__((weak)) void gvarp_region_end(void);

#define BEGIN(name) (gvarp_region_begin ? gvarp_region_begin(name, 0) : (void)0)
#define END() (gvarp_region_end ? gvarp_region_end() : (void)0)

static inline double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static inline void spin_until(clockid_t clock, double end_s) {
    while (seconds(clock) < end_s) continue;
}
