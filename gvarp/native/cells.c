/* Sums segments in integers: in all, by their duration, and by bin of time. */
#include <stdlib.h>

#include "common.h"

#define BIN_MASK 0xffffffff

static inline int64_t amount_of(const double *amounts, int64_t row, const struct series *own)
{
    double scaled = amounts ? amounts[row] * own->per_amount + 0.5 : own->per_amount;
    return scaled < 0x1p62 ? (int64_t)scaled : 0;
}

/* A row of `durations` has a key, a mode, an octave, and a count for each of its bins. */
enum { DURATION_BINS = 1 << GV_DURATION_BITS, DURATION_WIDTH = 3 + DURATION_BINS };

/* Returns false without room. */
INLINE bool count_duration(struct finder durations, int64_t *values, const struct series *own, int64_t mode, float time_ns,
                           int64_t count)
{
    uint32_t bin;
    memcpy(&bin, &time_ns, sizeof bin);
    bin >>= 23 - GV_DURATION_BITS;
    const int64_t octave = bin / DURATION_BINS, row = row_of_key(durations, own->key + octave * GV_MODES + mode);
    if (row < 0)
        return false;
    values += DURATION_WIDTH * row;
    if (RARELY(!values[2])) /* the octave of a positive float is never 0 */
        values[0] = own->key, values[1] = mode, values[2] = octave;
    values[3 + bin % DURATION_BINS] += count;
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
INLINE struct cell *cell_at(struct cell_sums *sums, struct cell *cells, int32_t *latest, int64_t place)
{
    if (RARELY(!*latest || cells[*latest - 1].place != place)) {
        cells[sums->count] = (struct cell){.place = place};
        *latest = ++sums->count;
    }
    return &cells[*latest - 1];
}

/* `start_ns` counts from the axis's start, and the segment's place is that of its first bin. */
static inline void spread(struct cell_sums *sums, const struct axis *axis, struct cell whole, int64_t start_ns, int64_t span_ns)
{
    struct cell before = share_of(whole, span_ns, -start_ns);
    for (int64_t place = whole.place; before.time_ns < whole.time_ns && (place & BIN_MASK) < axis->bins; place++) {
        struct cell so_far = share_of(whole, span_ns, ((place & BIN_MASK) + 1) * axis->width_ns - start_ns);
        add_cell(cell_at(sums, sums->cells, &sums->latest[place >> 32], place),
                 (struct cell){place, so_far.count - before.count, so_far.amount - before.amount,
                               so_far.time_ns - before.time_ns, so_far.off_ns - before.off_ns});
        before = so_far;
    }
}

/* The part of a segment's time that it was off its core. With `totals`, its series counts how much of that was preempted. */
INLINE int64_t off_ns_of(const struct work *work, int64_t row, int64_t busy_ns, struct series *totals)
{
    if (!work->off_ns || work->off_ns[row] <= 0)
        return 0;
    const int64_t off_ns = least(work->off_ns[row], busy_ns);
    if (totals && work->preempted_ns)
        totals->preempted_ns += least(work->preempted_ns[row] + (work->delay_ns ? work->delay_ns[row] : 0), off_ns);
    return off_ns;
}

/* One call of gv_sum_cells. */
struct summing {
    struct series *all;
    struct work work;
    const int32_t *series;
    const int8_t *modes;
    struct axis axis;
    struct keyed *durations;
    struct cell_sums *sums;
    int64_t bin; /* in which the last segment ended */
};

/* Any scored row. Returns false if the durations have no room for it. */
static bool add_row(struct summing *summing, int64_t i)
{
    const struct work *work = &summing->work;
    const struct axis *axis = &summing->axis;
    const int64_t start_ns = work->from_ns[i] - axis->start_ns, time_ns = most(work->end_ns[i] - work->from_ns[i], 1);
    if (start_ns >= axis->bins * axis->width_ns || start_ns + time_ns <= 0)
        return true;
    struct series *own = &summing->all[summing->series[i]];
    struct keyed *durations = summing->durations;
    const int64_t mode = summing->modes[i], passes = work->passes ? work->passes[i] : 1;
    const int64_t busy_ns = work->passes ? most(work->busy_ns[i], 1) : time_ns;
    if (durations) {
        if (!count_duration(finder_for(durations), durations->values, own, mode, (float)busy_ns / passes, passes))
            return false;
        own->span_ns[mode] += work->passes ? busy_ns : work->end_ns[i] - most(work->start_ns[i], axis->start_ns);
    }
    const int64_t bin = most(start_ns, 0) / axis->width_ns, off_ns = off_ns_of(work, i, busy_ns, durations ? own : NULL);
    const int64_t place = (summing->series[i] * (int64_t)GV_MODES + mode) << 32 | bin;
    const struct cell whole = {place, GV_WHOLE * passes, amount_of(work->amount, i, own) * passes, busy_ns, off_ns};
    spread(summing->sums, axis, whole, start_ns, time_ns);
    summing->bin = least(bin + (start_ns + time_ns > (bin + 1) * axis->width_ns), axis->bins - 1);
    return true;
}

/* The same for single segments within the present bin, as most are. Returns the first row that it has not added.
 * The constants of its callers take most of its branches away. */
INLINE int64_t add_rows_in_bin(const struct summing *summing, const double *amounts, struct keyed *durations, int64_t i,
                               int64_t end)
{
    const struct work work = summing->work;
    const struct finder finder = durations ? finder_for(durations) : (struct finder){0};
    const int64_t bin = summing->bin, axis_start_ns = summing->axis.start_ns;
    const int64_t low_ns = axis_start_ns + bin * summing->axis.width_ns, high_ns = low_ns + summing->axis.width_ns;
    const int32_t *series = summing->series;
    const int8_t *modes = summing->modes;
    struct series *all = summing->all;
    struct cell *cells = summing->sums->cells;
    int64_t *counts = durations ? durations->values : NULL;
    int32_t *latest = summing->sums->latest;
    for (; i < end; i++) {
        if (series[i] < 0)
            continue;
        struct series *own = &all[series[i]];
        const int64_t from_ns = work.from_ns[i], end_ns = work.end_ns[i], time_ns = most(end_ns - from_ns, 1);
        const int64_t mode = modes[i], kind = series[i] * (int64_t)GV_MODES + mode;
        if (from_ns < low_ns || from_ns + time_ns > high_ns || (durations && !count_duration(finder, counts, own, mode, time_ns, 1)))
            break;
        if (durations)
            own->span_ns[mode] += end_ns - most(work.start_ns[i], axis_start_ns);
        struct cell *cell = cell_at(summing->sums, cells, &latest[kind], kind << 32 | bin);
        cell->count += GV_WHOLE;
        cell->amount += amount_of(amounts, i, own);
        cell->time_ns += time_ns;
        if (work.off_ns && work.off_ns[i])
            cell->off_ns += off_ns_of(&summing->work, i, time_ns, durations ? own : NULL);
    }
    return i;
}

/* Returns the row at which it stopped. */
static int64_t add_rows(struct summing *summing, int64_t i)
{
    const struct work *work = &summing->work;
    const struct cell_sums *sums = summing->sums;
    /* A row within a bin takes one cell at most, and any other one as many as there are bins. */
    for (int64_t room; i < work->rows && (room = sums->room - summing->axis.bins - sums->count) >= 0; i++) {
        const int64_t end = least(i + room, work->rows - 1);
        if (!work->passes && summing->durations && !work->amount)
            i = add_rows_in_bin(summing, NULL, summing->durations, i, end);
        else if (!work->passes)
            i = add_rows_in_bin(summing, work->amount, summing->durations, i, end);
        if (summing->series[i] >= 0 && !add_row(summing, i))
            break;
    }
    return i;
}

/* Fills the sums, which come empty. With `durations`, it also counts those, and adds to each series' totals.
 * Returns the row at which the sums or the durations were full, or -1. */
int64_t gv_sum_cells(struct keyed *table, const struct work *work, const int32_t *series, const int8_t *modes,
                     const struct axis *axis, struct keyed *durations, struct cell_sums *sums, int64_t from)
{
    struct series *all = (struct series *)table->values;
    const int64_t end = add_rows(&(struct summing){all, *work, series, modes, *axis, durations, sums, 0}, from);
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
