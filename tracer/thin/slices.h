/* Sums one thread's time by what it did, in slices of about a tenth of a second. */
#pragma once
#include "core/ring.h"

#define GV_MAIN_SLICE_NS 100000000
#define GV_OTHER_SLICE_NS 1000000000

/* What a call's time is booked as. */
enum gv_call_class { GV_CLASS_UNKNOWN, GV_CLASS_COMM, GV_CLASS_POLL, GV_CLASS_DEVICE_WAIT, GV_CLASS_LAUNCH, GV_CLASS_RESTING_LAUNCH,
                     GV_CLASS_IO, GV_CLASS_SETUP, GV_CLASS_LOST, GV_CLASS_REGION, GV_CLASSES };

struct gv_slicer {
    int64_t start_ns, end_ns, length_ns;
    int64_t class_ns[GV_CLASSES];
    struct gv_slices row; /* without the times that the fields above hold */
    int64_t reference_bits, references, memory_bits, memory_probes;
};

/* What the samples tell of a gap, or of a call. */
struct gv_sampled {
    int64_t queue_ns, asleep_ns, stolen_ns;
    int64_t minor_faults, major_faults, reference_ticks, memory_ticks;
    int32_t cpu;
    bool any;
};

/* What came with a call besides its operations. */
struct gv_readings {
    struct gv_sampled in_gap, in_call;
    bool counted;
    int64_t counters[GV_MAX_COUNTERS];
};

void gv_start_slices(struct gv_slicer *slicer, uint32_t thread, int64_t time_ns);
void gv_close_slice(struct gv_slicer *slicer);
/* Takes a sample's two slots, or a slot of counters. `duration_ns` is that of the call that they came with. */
void gv_read_sample(const struct gv_slot *sample, const struct gv_slot *events, int64_t duration_ns, struct gv_readings *readings);
void gv_read_counters(const struct gv_slot *slot, struct gv_readings *readings);
/* For a call with readings, or one that ends the slice. `readings` may be NULL. */
void gv_slice_rarely(struct gv_slicer *slicer, int64_t gap_ns, int64_t duration_ns, enum gv_call_class class, int64_t booked_ns,
                     const struct gv_readings *readings);

/* Of a launch, the part that it took beyond this is a wait for the device. */
#define GV_LAUNCH_NS 50000

GV_INLINE void gv_slice(struct gv_slicer *slicer, int64_t gap_ns, int64_t duration_ns, enum gv_call_class class,
                        const struct gv_readings *readings) {
    bool is_launch = class == GV_CLASS_LAUNCH || class == GV_CLASS_RESTING_LAUNCH;
    int64_t booked_ns = is_launch ? gv_most(duration_ns - GV_LAUNCH_NS, 0) : duration_ns, end_ns = slicer->end_ns + gap_ns + duration_ns;
    if (GV_UNLIKELY(readings || end_ns - slicer->start_ns >= slicer->length_ns)) {
        gv_slice_rarely(slicer, gap_ns, duration_ns, class, booked_ns, readings);
    } else {
        slicer->class_ns[class] += booked_ns;
        slicer->end_ns = end_ns;
    }
}
