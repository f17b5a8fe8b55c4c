/* HSA's clock has another origin than CLOCK_MONOTONIC, and need not follow NTP's corrections as that does. */
#include "core/clock.h"

#include "hip/hip.h"

#define READINGS 5              /* the quickest was not interrupted */
#define MIN_SPAN_NS 50000000LL  /* over less, the readings' own error would pass for drift */
#define MAX_DRIFT 0.1           /* the most that Linux slews; more is a jump, as after a suspend */

void gv_hip_clock_update(struct gv_hip_clock *clock, uint64_t (*read_ns)(void)) {
    struct gv_hip_clock now = {0};
    int64_t quickest_ns = INT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        int64_t before_ns = gv_clock_ns(CLOCK_MONOTONIC), own_ns = read_ns(), took_ns = gv_clock_ns(CLOCK_MONOTONIC) - before_ns;
        if (!own_ns || took_ns >= quickest_ns) continue;
        quickest_ns = took_ns;
        now = (struct gv_hip_clock){own_ns, before_ns + took_ns / 2, 0};
    }
    if (!now.own_ns) return;
    if (clock->own_ns) {
        int64_t span_ns = now.own_ns - clock->own_ns;
        if (span_ns < MIN_SPAN_NS) return;
        double drift = (double)(now.monotonic_ns - clock->monotonic_ns - span_ns) / span_ns;
        now.drift = -MAX_DRIFT < drift && drift < MAX_DRIFT ? drift : 0;
    }
    *clock = now;
}

int64_t gv_hip_monotonic_ns(const struct gv_hip_clock *clock, uint64_t own_ns) {
    if (!own_ns || !clock->own_ns) return 0;
    int64_t since_ns = (int64_t)(own_ns - clock->own_ns);
    return clock->monotonic_ns + since_ns + (int64_t)(since_ns * clock->drift);
}
