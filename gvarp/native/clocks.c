/* Moves times from their hosts' clocks to the job's. */
#include "common.h"

#define FAR_NS ((int64_t)1 << 62)

/* A straight part of one rank's correction. Most times lie on the same as the time before them. */
struct line {
    int64_t rank, first_ns, end_ns, knot_ns;
    double value_ns, slope;
};

/* It goes from knot to knot, and drifts on beyond them. */
static inline struct line line_at(const struct clocks *clocks, int64_t rank, int64_t time_ns)
{
    int64_t clock = clocks->clock_of[rank], first_ns = clocks->first_ns[clock], step_ns = clocks->step_ns;
    const double *values_ns = clocks->values_ns + clock * clocks->knots;
    if (time_ns < first_ns)
        return (struct line){rank, -FAR_NS, first_ns, first_ns, values_ns[0], clocks->drift[clock]};
    int64_t last = clocks->knots - 1, knot = least((uint64_t)(time_ns - first_ns) / step_ns & INT64_MAX, last);
    int64_t knot_ns = first_ns + knot * step_ns;
    if (knot == last)
        return (struct line){rank, knot_ns, FAR_NS, knot_ns, values_ns[last], clocks->drift[clock]};
    double slope = (values_ns[knot + 1] - values_ns[knot]) / step_ns;
    return (struct line){rank, knot_ns, knot_ns + step_ns, knot_ns, values_ns[knot], slope};
}

static inline bool is_on(struct line line, int64_t rank, int64_t time_ns)
{
    return rank == line.rank && time_ns >= line.first_ns && time_ns < line.end_ns;
}

static inline int64_t corrected(struct line line, int64_t time_ns)
{
    double shift_ns = line.value_ns + line.slope * (time_ns - line.knot_ns);
    return RARELY(!(__builtin_fabs(shift_ns) < 0x1p62)) ? time_ns : time_ns + (int64_t)shift_ns;
}

void gv_correct(const struct clocks *clocks, const int32_t *ranks, int64_t *times_ns, int64_t rows)
{
    for (int64_t i = 0; i < rows;) {
        const struct line line = line_at(clocks, ranks[i], times_ns[i]);
        do
            times_ns[i] = corrected(line, times_ns[i]);
        while (++i < rows && is_on(line, ranks[i], times_ns[i]));
    }
}

void gv_correct_records(const struct clocks *clocks, struct record *records, int64_t rows)
{
    for (struct record *record = records; record < records + rows;) {
        const struct line line = line_at(clocks, record->rank, record->post_ns);
        do
            record->post_ns = corrected(line, record->post_ns);
        while (++record < records + rows && is_on(line, record->rank, record->post_ns));
    }
}
