/* NTP keeps changing the monotonic clock's rate, so one rate for the whole run would let the processes
 * of a host drift apart. Ticks are interpolated between the two nearest anchors instead. */
#include "core/clock.h"

#include <string.h>

#include "core/descriptor.h"

#define CALIBRATION_NS 100000       /* gives the rate to about 0.1% */
#define ANCHOR_SPACING_NS 100000000 /* the rate holds this long */
#define ANCHOR_ATTEMPTS 5           /* one of these is not interrupted */
#define MAX_ANCHORS 1024

struct anchor {
    int64_t tick, ns;
};

bool gv_clock_is_counter;
static double ticks_per_ns = 1;
static struct anchor anchors[MAX_ANCHORS];
static size_t anchor_count;

/* The kernel offers the TSC as a clock source only while it is steady and equal on all cores. */
static bool counter_is_steady(void) {
#ifdef __x86_64__
    char sources[256] = " ";
    gv_read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", sources + 1, sizeof sources - 1);
    return strstr(sources, " tsc ");
#elif defined __aarch64__
    return true; /* the architecture requires that of its generic timer */
#else
    return false;
#endif
}

static struct anchor read_both_clocks(void) {
    struct anchor best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < ANCHOR_ATTEMPTS; attempt++) {
        int64_t before = gv_ticks(), ns = gv_clock_ns(CLOCK_MONOTONIC);
        uint64_t width = gv_ticks() - before;
        if (width >= narrowest) continue;
        narrowest = width;
        best = (struct anchor){gv_clock_is_counter ? before + (int64_t)(width / 2) : ns, ns};
    }
    return best;
}

void gv_clock_start(void) {
    gv_clock_is_counter = counter_is_steady();
    anchors[0] = read_both_clocks();
    do anchors[1] = read_both_clocks();
    while (anchors[1].ns - anchors[0].ns < CALIBRATION_NS);
    anchor_count = 2;
    ticks_per_ns = (double)(anchors[1].tick - anchors[0].tick) / (anchors[1].ns - anchors[0].ns);
}

int64_t gv_ticks_in(int64_t duration_ns) { return duration_ns * ticks_per_ns; }

void gv_clock_anchor(void) {
    struct anchor now = read_both_clocks();
    if (now.tick <= anchors[anchor_count - 1].tick) return;
    if (anchors[anchor_count - 1].ns - anchors[anchor_count - 2].ns < ANCHOR_SPACING_NS) anchor_count--;
    if (anchor_count == MAX_ANCHORS) {
        /* Old anchors serve only the entries of very long calls: thin them out. */
        for (size_t i = 1; i < MAX_ANCHORS / 4; i++) anchors[i] = anchors[2 * i];
        memmove(anchors + MAX_ANCHORS / 4, anchors + MAX_ANCHORS / 2, sizeof anchors / 2);
        anchor_count -= MAX_ANCHORS / 4;
    }
    anchors[anchor_count++] = now;
}

struct gv_clock_span gv_clock_span_at(int64_t tick) {
    const struct anchor *last = &anchors[anchor_count - 1];
    while (last > anchors + 1 && tick < last[-1].tick) last--;
    const struct anchor *first = last - 1;
    double ns_per_tick = (double)(last->ns - first->ns) / (last->tick - first->tick);
    return (struct gv_clock_span){first->tick, last->tick, first->ns, ns_per_tick * (INT64_C(1) << GV_CLOCK_FRACTION_BITS)};
}

int64_t gv_ticks_to_ps(int64_t ticks) {
    struct gv_clock_span latest = gv_clock_span_at(INT64_MAX);
    return gv_ticks_to_ns(&latest, 1000 * ticks);
}
