/* Threads read ticks, which is cheap; the writer turns them into CLOCK_MONOTONIC nanoseconds. */
#pragma once
#include <time.h>

#include "core/base.h"

#ifdef __aarch64__
#define GV_COUNTER_NAME "cntvct"
#else
#define GV_COUNTER_NAME "tsc"
#endif

/* Whether ticks come from the processor's own counter. */
extern GV_HIDDEN bool gv_clock_is_counter;

static inline int64_t gv_clock_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

GV_INLINE int64_t gv_ticks(void) {
#ifdef __x86_64__
    if (__builtin_expect(gv_clock_is_counter, 1)) return __builtin_ia32_rdtsc();
#elif defined __aarch64__
    int64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    if (__builtin_expect(gv_clock_is_counter, 1)) return ticks;
#endif
    return gv_clock_ns(CLOCK_MONOTONIC);
}

void gv_clock_start(void);
/* Approximate: for thresholds. */
int64_t gv_ticks_in(int64_t duration_ns);

/* The rest is the writer's alone. */

#define GV_CLOCK_FRACTION_BITS 48

/* The stretch between two readings of both clocks. */
struct gv_clock_span {
    int64_t first_tick, last_tick, first_ns;
    int64_t ns_per_tick; /* with GV_CLOCK_FRACTION_BITS after the point */
};

/* Reads both clocks, so that every tick up to now can be interpolated. */
void gv_clock_anchor(void);
struct gv_clock_span gv_clock_span_at(int64_t tick);
/* A short duration, at the latest rate. */
int64_t gv_ticks_to_ps(int64_t ticks);

GV_INLINE int64_t gv_ticks_to_ns(const struct gv_clock_span *span, int64_t ticks) {
    return (__int128)ticks * span->ns_per_tick >> GV_CLOCK_FRACTION_BITS;
}

/* `span` caches the last look-up; it starts as zeros. */
GV_INLINE int64_t gv_tick_to_ns(struct gv_clock_span *span, int64_t tick) {
    if (GV_UNLIKELY(tick < span->first_tick || tick > span->last_tick)) *span = gv_clock_span_at(tick);
    return span->first_ns + gv_ticks_to_ns(span, tick - span->first_tick);
}
