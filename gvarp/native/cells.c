/* Sums segments in integers: in all, by their duration, and by bin of time. */
#include <stdlib.h>

#include "common.h"

#define BIN_MASK 0xffffffff

static inline int64_t amount_of(const struct work *work, int64_t row, const struct series *own)
{
    double scaled = work->amount ? work->amount[row] * own->per_amount + 0.5 : own->per_amount;
    return scaled < 0x1p62 ? (int64_t)scaled : 0;
}

/* A row of `durations` has a key, a mode, an octave, and a count for each of its bins. Returns false without room. */
static inline bool count_duration(struct keyed *durations, struct series *own, int64_t mode, float time_ns, int64_t count)
{
    enum { BINS = 1 << GV_DURATION_BITS, WIDTH = 3 + BINS };
    int32_t bin;
    memcpy(&bin, &time_ns, sizeof bin);
    bin >>= 23 - GV_DURATION_BITS;
    const int64_t octave = bin >> GV_DURATION_BITS, kind = octave * GV_MODES + mode;
    if (kind != own->last_kind) {
        const int64_t row = row_of_key(durations, own->key + kind);
        if (row < 0)
            return false;
        memcpy(durations->values + WIDTH * row, (int64_t[]){own->key, mode, octave}, 3 * sizeof(int64_t));
        own->last_kind = kind, own->last_row = row;
    }
    durations->values[WIDTH * own->last_row + 3 + (bin & (BINS - 1))] += count;
    return true;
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
static inline struct cell share_of(struct cell whole, int64_t span_ns, int64_t time_ns)
{
    if (time_ns <= 0 || time_ns >= span_ns)
        return time_ns <= 0 ? (struct cell){0} : whole;
    double share = (double)time_ns / span_ns;
    time_ns = whole.time_ns == span_ns ? time_ns : (int64_t)(whole.time_ns * share);
    return (struct cell){0, whole.count * share + 0.5, whole.amount * share + 0.5, time_ns, whole.off_ns * share};
}

/* A series whose times do not rise may get several cells for one place. */
static inline void add_to_place(struct cell_sums *sums, struct cell part)
{
    int32_t *latest = &sums->latest[part.place >> 32];
    if (*latest && sums->cells[*latest - 1].place == part.place)
        add_cell(&sums->cells[*latest - 1], part);
    else {
        sums->cells[sums->count] = part;
        *latest = ++sums->count;
    }
}

/* `start_ns` counts from the axis's start, and the segment's place is that of its first bin. */
static inline void spread(struct cell_sums *sums, const struct axis *axis, struct cell whole, int64_t start_ns, int64_t span_ns)
{
    struct cell before = share_of(whole, span_ns, -start_ns);
    for (int64_t place = whole.place; before.time_ns < whole.time_ns && (place & BIN_MASK) < axis->bins; place++) {
        struct cell so_far = share_of(whole, span_ns, ((place & BIN_MASK) + 1) * axis->width_ns - start_ns);
        add_to_place(sums, (struct cell){place, so_far.count - before.count, so_far.amount - before.amount,
                                         so_far.time_ns - before.time_ns, so_far.off_ns - before.off_ns});
        before = so_far;
    }
}

/* Returns the row at which it stopped. Its callers' constants take most of its branches away. */
static inline __attribute__((always_inline)) int64_t sum_rows(struct series *all, const struct work work,
                                                              const int32_t *series, const int8_t *modes,
                                                              const struct axis axis, struct keyed *durations,
                                                              struct cell_sums *sums, int64_t from)
{
    const int64_t span_ns = axis.bins * axis.width_ns, most_cells = sums->room - axis.bins;
    int64_t bin = 0, edge_ns = axis.width_ns, i = from;
    for (; i < work.rows; i++) {
        if (series[i] < 0)
            continue;
        int64_t start_ns = work.from_ns[i] - axis.start_ns, time_ns = most(work.end_ns[i] - work.from_ns[i], 1);
        /* Times mostly rise, so the last segment's bin saves a division. */
        bool in_bin = start_ns >= edge_ns - axis.width_ns && start_ns < edge_ns && start_ns + time_ns <= edge_ns;
        if (!in_bin) {
            if (start_ns >= span_ns || start_ns + time_ns <= 0)
                continue;
            bin = most(start_ns, 0) / axis.width_ns;
            edge_ns = (bin + 1) * axis.width_ns;
        }
        struct series *own = &all[series[i]];
        const int64_t passes = work.passes ? work.passes[i] : 1, busy_ns = work.passes ? most(work.busy_ns[i], 1) : time_ns;
        const float each_ns = work.passes ? (float)busy_ns / passes : time_ns;
        if (sums->count > most_cells || (durations && !count_duration(durations, own, modes[i], each_ns, passes)))
            break;
        if (durations)
            own->span_ns[modes[i]] += work.passes ? busy_ns : work.end_ns[i] - most(work.start_ns[i], axis.start_ns);
        int64_t off_ns = work.off_ns ? least(most(work.off_ns[i], 0), busy_ns) : 0;
        if (durations && off_ns && work.preempted_ns)
            own->preempted_ns += least(work.preempted_ns[i] + (work.delay_ns ? work.delay_ns[i] : 0), off_ns);
        int64_t place = ((int64_t)series[i] * GV_MODES + modes[i]) << 32 | bin;
        const struct cell whole = {place, GV_WHOLE * passes, amount_of(&work, i, own) * passes, busy_ns, off_ns};
        if (in_bin)
            add_to_place(sums, whole);
        else
            spread(sums, &axis, whole, start_ns, time_ns);
    }
    return i;
}

/* Fills the sums, which come empty. With `durations`, it also counts those, and adds to each series' totals.
 * Returns the row at which the sums or the durations were full, or -1. */
int64_t gv_sum_cells(struct keyed *table, const struct work *work, const int32_t *series, const int8_t *modes,
                     const struct axis *axis, struct keyed *durations, struct cell_sums *given_sums, int64_t from)
{
    struct series *all = (struct series *)table->values;
    struct cell_sums own_sums = *given_sums, *sums = &own_sums; /* a copy, which the compiler knows that no store changes */
    struct work plain = *work;
    plain.passes = NULL, plain.amount = NULL;
    int64_t end = durations && !work->passes && !work->amount ? sum_rows(all, plain, series, modes, *axis, durations, sums, from)
                                                              : sum_rows(all, *work, series, modes, *axis, durations, sums, from);
    given_sums->count = sums->count;
    for (const struct cell *cell = sums->cells; durations && cell < sums->cells + sums->count; cell++) {
        struct series *own = &all[(cell->place >> 32) / GV_MODES];
        own->count += cell->count;
        own->amount += cell->amount;
        own->time_ns += cell->time_ns;
        own->off_ns += cell->off_ns;
    }
    return end < work->rows ? end : -1;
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
    double scale = 1;
    for (int64_t i = 0; i < rows;) {
        struct cell sum = cells[i];
        int64_t kind = sum.place >> 32, bin = (sum.place & BIN_MASK) >> shift;
        while (++i < rows && cells[i].place >> shift == sum.place >> shift)
            add_cell(&sum, cells[i]);
        /* A sliver of a long segment may round to no work at all, which would read as an infinite pace. */
        if (bin >= bins[kind / GV_MODES] || sum.count <= 0 || sum.amount <= 0)
            continue;
        if (!found || kinds[found - 1] != kind) {
            kinds[found++] = kind;
            scale = 1 / ((const struct series *)table->values)[kind / GV_MODES].per_amount;
        }
        result.series[count] = found - 1;
        result.bin[count] = bin;
        result.count[count] = (double)sum.count / GV_WHOLE;
        result.amount[count] = sum.amount * scale;
        result.time_ns[count] = sum.time_ns;
        result.off_ns[count++] = sum.off_ns;
    }
    return count;
}
