#include "thin/slices.h"

#include <string.h>

#include "core/clock.h"
#include "core/counters.h"
#include "core/latency.h"
#include "thin/sums.h"

#define CLOCK_NOISE_NS 20000 /* the two clocks of a sample are read this far apart at times */

void gv_start_slices(struct gv_slicer *slicer, uint32_t thread, int64_t time_ns) {
    *slicer = (struct gv_slicer){time_ns, time_ns, thread ? GV_OTHER_SLICE_NS : GV_MAIN_SLICE_NS, .row = {.thread = thread, .cpu = -1}};
}

/* The bits of a float are nearly its logarithm, so their mean is nearly the geometric one. */
static int64_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void gv_close_slice(struct gv_slicer *slicer) {
    if (slicer->end_ns == slicer->start_ns) return;
    struct gv_slices *row = &slicer->row;
    const int64_t *class_ns = slicer->class_ns;
    row->time_ns = slicer->end_ns;
    row->span_ns = slicer->end_ns - slicer->start_ns;
    row->comm_ns = class_ns[GV_CLASS_COMM] + class_ns[GV_CLASS_POLL];
    row->device_wait_ns = class_ns[GV_CLASS_DEVICE_WAIT] + class_ns[GV_CLASS_LAUNCH] + class_ns[GV_CLASS_RESTING_LAUNCH];
    row->io_ns = class_ns[GV_CLASS_IO];
    row->setup_ns = class_ns[GV_CLASS_SETUP];
    row->lost_ns = class_ns[GV_CLASS_LOST];
    if (slicer->references) row->reference_ps = gv_ticks_to_ps(float_of(slicer->reference_bits / slicer->references) + 0.5f);
    if (slicer->memory_probes) row->memory_ps = gv_ticks_to_ps(float_of(slicer->memory_bits / slicer->memory_probes)) / GV_LATENCY_LOADS;
    gv_add_slice(row);
    gv_start_slices(slicer, row->thread, slicer->end_ns);
}

void gv_read_sample(const struct gv_slot *sample, const struct gv_slot *events, int64_t duration_ns, struct gv_readings *readings) {
    struct gv_sampled *own = sample->detail ? &readings->in_call : &readings->in_gap;
    own->any = true;
    own->cpu = gv_most(sample->small, -1);
    own->minor_faults += gv_most(events->values[1], 0);
    own->major_faults += gv_most(gv_major_faults_of(events), 0);
    own->reference_ticks = events->small;
    own->memory_ticks = gv_most(own->memory_ticks, gv_memory_ticks_of(events));
    int64_t queue_ns = gv_most(sample->values[2], 0), rest_ns = sample->values[0] - sample->values[1] - queue_ns;
    if (rest_ns < CLOCK_NOISE_NS) rest_ns = 0;
    /* An absence is one stretch, so a call that is shorter does not hold it. The thread then lost its core in a gap. */
    bool in_call = sample->detail && queue_ns + rest_ns <= duration_ns + CLOCK_NOISE_NS;
    struct gv_sampled *absence = in_call ? &readings->in_call : &readings->in_gap;
    absence->queue_ns += queue_ns;
    *(events->values[0] > 0 ? &absence->asleep_ns : &absence->stolen_ns) += rest_ns;
}

void gv_read_counters(const struct gv_slot *slot, struct gv_readings *readings) {
    readings->counted = true;
    for (int i = 0; i < 3 && slot->detail + i < gv_counter_count; i++) readings->counters[slot->detail + i] = gv_most(slot->values[i], 0);
}

/* A long gap or call gets a slice of its own. */
static void begin_part(struct gv_slicer *slicer, int64_t part_ns, const struct gv_sampled *sampled) {
    if (part_ns >= slicer->length_ns) gv_close_slice(slicer);
    if (!sampled || !sampled->any) return;
    slicer->row.cpu = sampled->cpu;
    slicer->row.minor_faults += sampled->minor_faults;
    slicer->row.major_faults += sampled->major_faults;
    if (sampled->reference_ticks > 0) slicer->reference_bits += bits_of(sampled->reference_ticks), slicer->references++;
    if (sampled->memory_ticks > 0) slicer->memory_bits += bits_of(sampled->memory_ticks), slicer->memory_probes++;
}

static void end_part(struct gv_slicer *slicer, int64_t part_ns) {
    slicer->end_ns += part_ns;
    if (slicer->end_ns - slicer->start_ns >= slicer->length_ns) gv_close_slice(slicer);
}

void gv_slice_rarely(struct gv_slicer *slicer, int64_t gap_ns, int64_t duration_ns, enum gv_call_class class, int64_t booked_ns,
                     const struct gv_readings *readings) {
    struct gv_slices *row = &slicer->row;
    begin_part(slicer, gap_ns, readings ? &readings->in_gap : NULL);
    if (readings) {
        row->queue_ns += readings->in_gap.queue_ns;
        row->asleep_ns += readings->in_gap.asleep_ns;
        row->stolen_ns += readings->in_gap.stolen_ns;
        row->counted_ns += readings->counted ? gap_ns : 0;
        for (int i = 0; readings->counted && i < gv_counter_count; i++) row->value[i] += readings->counters[i];
    }
    end_part(slicer, gap_ns);
    begin_part(slicer, duration_ns, readings ? &readings->in_call : NULL);
    if (readings) {
        row->queue_in_calls_ns += readings->in_call.queue_ns + readings->in_call.stolen_ns;
        row->asleep_in_calls_ns += readings->in_call.asleep_ns;
    }
    slicer->class_ns[class] += booked_ns;
    end_part(slicer, duration_ns);
}
