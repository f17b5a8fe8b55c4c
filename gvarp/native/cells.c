/* Sums segments in integers: in all, by their duration, and by bin of time. */
#include <stdlib.h>

#include "common.h"

#define BIN_MASK 0xffffffff

static inline int64_t amount_of(const struct work *work, int64_t row, const struct series *own)
{
    double scaled = work->amount ? work->amount[row] * own->per_amount + 0.5 : own->per_amount;
    return scaled < 0x1p62 ? (int64_t)scaled : 0;
}

/* Adds to the totals of each series and mode, and to `durations`, whose values are a count, a key, a mode and a bin. */
int64_t gv_count_work(struct keyed *durations, struct keyed *table, const struct work *given, const int32_t *series,
                      const int8_t *modes, const struct axis *axis, int64_t from)
{
    const struct work work = *given; /* a copy, which the compiler knows that no store changes */
    const int64_t first_ns = axis->start_ns;
    for (int64_t i = from; i < work.rows; i++) {
        if (series[i] < 0 || work.end_ns[i] < first_ns)
            continue;
        struct series *own = (struct series *)table->values + series[i];
        int64_t time_ns = most(work.end_ns[i] - work.from_ns[i], 1), mode = modes[i];
        float rough_ns = time_ns;
        int32_t bin;
        memcpy(&bin, &rough_ns, sizeof bin);
        bin >>= 23 - GV_DURATION_BITS;
        int64_t row = row_of_key(durations, own->key + bin * GV_MODES + mode);
        if (row < 0)
            return i;
        int64_t *values = durations->values + 4 * row;
        if (!values[0]++)
            values[1] = own->key, values[2] = mode, values[3] = bin;
        own->span_ns[mode] += work.end_ns[i] - most(work.start_ns[i], first_ns);
        own->count[mode]++;
        own->amount[mode] += amount_of(&work, i, own);
        own->time_ns[mode] += time_ns;
    }
    return -1;
}

static inline void add_cell(struct cell *sum, struct cell part)
{
    sum->count += part.count;
    sum->amount += part.amount;
    sum->time_ns += part.time_ns;
    sum->off_ns += part.off_ns;
}

/* What a segment has done after this much of its time. Bins get differences of it, so two bins add up to what one of
 * twice the width gets. */
static inline struct cell share_of(struct cell whole, int64_t time_ns)
{
    if (time_ns <= 0 || time_ns >= whole.time_ns)
        return time_ns <= 0 ? (struct cell){0} : whole;
    double share = (double)time_ns / whole.time_ns;
    return (struct cell){0, whole.count * share + 0.5, whole.amount * share + 0.5, time_ns, whole.off_ns * share};
}

/* Fills `cells`, of which `room` is more than the axis has bins, with the segments from row `*from` on. Returns the
 * number of cells, and leaves in `*from` the first row that did not fit. `latest` comes as zeros, for each series and
 * mode. A series whose times do not rise may get several cells for one bin. */
int64_t gv_sum_cells(const struct keyed *table, const struct work *given, const int32_t *series, const int8_t *modes,
                     const struct axis *given_axis, int32_t *latest, struct cell *cells, int64_t room, int64_t *from)
{
    const struct work work = *given;
    const struct axis axis = *given_axis;
    const struct series *all = (const struct series *)table->values;
    const int64_t span_ns = axis.bins * axis.width_ns;
    int64_t count = 0, bin = 0, i = *from;
    for (; i < work.rows && count + axis.bins <= room; i++) {
        if (series[i] < 0)
            continue;
        int64_t start_ns = work.from_ns[i] - axis.start_ns, time_ns = most(work.end_ns[i] - work.from_ns[i], 1);
        int64_t end_ns = start_ns + time_ns, kind = (int64_t)series[i] * GV_MODES + modes[i];
        if (start_ns >= span_ns || end_ns <= 0)
            continue;
        /* Times mostly rise, so the last segment's bin saves a division. */
        if ((uint64_t)(start_ns - bin * axis.width_ns) >= (uint64_t)axis.width_ns)
            bin = most(start_ns, 0) / axis.width_ns;
        int64_t off_ns = work.off_ns ? least(most(work.off_ns[i], 0), time_ns) : 0;
        const struct cell whole = {0, GV_WHOLE, amount_of(&work, i, &all[series[i]]), time_ns, off_ns};
        for (struct cell before = share_of(whole, -start_ns);; bin++) {
            int64_t edge_ns = (bin + 1) * axis.width_ns;
            struct cell so_far = share_of(whole, edge_ns - start_ns);
            struct cell part = {kind << 32 | bin, so_far.count - before.count, so_far.amount - before.amount,
                                so_far.time_ns - before.time_ns, so_far.off_ns - before.off_ns};
            if (latest[kind] && cells[latest[kind] - 1].place == part.place)
                add_cell(&cells[latest[kind] - 1], part);
            else {
                cells[count] = part;
                latest[kind] = ++count;
            }
            if (edge_ns >= end_ns || bin == axis.bins - 1)
                break;
            before = so_far;
        }
    }
    *from = i;
    return count;
}

static int by_place(const void *one, const void *other)
{
    int64_t a = ((const struct cell *)one)->place, b = ((const struct cell *)other)->place;
    return (a > b) - (a < b);
}

/* Sorts the cells, and adds up those of one place. `starts` comes as `kinds` + 1 zeros. Returns how many remain. */
int64_t gv_merge_cells(const struct cell *cells, int64_t rows, int64_t *starts, int64_t kinds, struct cell *merged)
{
    for (int64_t i = 0; i < rows; i++)
        starts[(cells[i].place >> 32) + 1]++;
    for (int64_t kind = 0; kind < kinds; kind++)
        starts[kind + 1] += starts[kind];
    for (int64_t i = 0; i < rows; i++)
        merged[starts[cells[i].place >> 32]++] = cells[i];
    int64_t count = 0;
    for (int64_t kind = 0, first = 0; kind < kinds; first = starts[kind++]) {
        int64_t end = starts[kind], rising = first + 1;
        while (rising < end && merged[rising - 1].place <= merged[rising].place)
            rising++;
        if (rising < end)
            qsort(merged + first, end - first, sizeof *merged, by_place);
        for (int64_t i = first; i < end; i++)
            if (count && merged[count - 1].place == merged[i].place)
                add_cell(&merged[count - 1], merged[i]);
            else
                merged[count++] = merged[i];
    }
    return count;
}

/* Turns sorted cells into a table, with bins 2^shift times as wide, and for each series only its first `bins`.
 * Numbers the series and modes that remain, and lists them in `kinds`. Returns the number of rows. */
int64_t gv_unpack_cells(const struct keyed *table, const struct cell *cells, int64_t rows, int64_t shift,
                        const int64_t *bins, int64_t *kinds, struct cells *given)
{
    const struct cells result = *given;
    int64_t count = 0, found = 0;
    for (int64_t i = 0; i < rows;) {
        struct cell sum = cells[i];
        int64_t kind = sum.place >> 32, bin = (sum.place & BIN_MASK) >> shift;
        while (++i < rows && cells[i].place >> shift == sum.place >> shift)
            add_cell(&sum, cells[i]);
        /* A sliver of a long segment may round to no work at all, which would read as an infinite pace. */
        if (bin >= bins[kind / GV_MODES] || sum.count <= 0 || sum.amount <= 0)
            continue;
        if (!found || kinds[found - 1] != kind)
            kinds[found++] = kind;
        result.series[count] = found - 1;
        result.bin[count] = bin;
        result.count[count] = (double)sum.count / GV_WHOLE;
        result.amount[count] = sum.amount / ((const struct series *)table->values)[kind / GV_MODES].per_amount;
        result.time_ns[count] = sum.time_ns;
        result.off_ns[count++] = sum.off_ns;
    }
    return count;
}
