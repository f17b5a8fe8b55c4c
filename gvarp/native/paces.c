/* Goes through the cells of each owner, which is a set of series, in the order of time. clusters/owners.py explains. */
#include <math.h>
#include <stdlib.h>

#include "common.h"

#define MOST_WINDOWS 32
#define PLATEAU 1.1 /* windows this close to the best are the same speed */

/* A cell of the owner at hand. */
struct reading {
    double count, amount, time_ns;
    int32_t bin, series;
};

static int by_bin(const void *one, const void *other)
{
    const struct reading *a = one, *b = other;
    return a->bin != b->bin ? a->bin - b->bin : a->series - b->series;
}

static inline struct reading reading_of(const struct cells *cells, int64_t row, int32_t series, double off_share)
{
    double time_ns = cells->time_ns[row] - off_share * cells->off_ns[row];
    return (struct reading){cells->count[row], cells->amount[row], time_ns > 1 ? time_ns : 1, cells->bin[row], series};
}

/* Puts the owner's cells into `owners->readings`, by bin and then by series. Returns how many there are. */
static int64_t gather(const struct cells *cells, const struct owners *owners, int64_t owner, double *segments)
{
    const int64_t *first = owners->series + owners->first_series[owner];
    const int64_t *end = owners->series + owners->first_series[owner + 1], *first_cell = owners->first_cell;
    struct reading *readings = (struct reading *)owners->readings;
    int64_t count = 0, *starts = owners->starts;
    for (const int64_t *series = first; series < end; series++)
        count += first_cell[*series + 1] - first_cell[*series];
    bool by_counting = end - first > 1 && count * 32 > owners->bins;
    if (by_counting) {
        memset(starts, 0, (owners->bins + 1) * sizeof *starts);
        for (const int64_t *series = first; series < end; series++)
            for (int64_t row = first_cell[*series]; row < first_cell[*series + 1]; row++)
                starts[cells->bin[row] + 1]++;
        for (int64_t bin = 0; bin < owners->bins; bin++)
            starts[bin + 1] += starts[bin];
    }
    double total = 0;
    int64_t next = 0;
    for (const int64_t *series = first; series < end; series++) {
        const double off_share = owners->off_share[*series];
        for (int64_t row = first_cell[*series], stop = first_cell[*series + 1]; row < stop; row++) {
            readings[by_counting ? starts[cells->bin[row]]++ : next++] = reading_of(cells, row, *series, off_share);
            total += cells->count[row];
        }
    }
    if (!by_counting && end - first > 1)
        qsort(readings, count, sizeof *readings, by_bin);
    *segments = total;
    return count;
}

/* Into which of the owner's `windows` a cell falls, by how far through the segments its middle lies. */
static inline int64_t window_of(double before, double count, double segments, int64_t windows)
{
    return least((before + count / 2) / segments * windows, windows - 1);
}

/* By owner and mode, its time, and its segments in each of the `stretches`. Both come as zeros. */
void gv_count_modes(const struct cells *cells, const struct owners *owners, const int64_t *modes, int64_t stretches,
                    double *counts, double *times_ns)
{
    const struct reading *readings = (const struct reading *)owners->readings;
    for (int64_t owner = 0; owner < owners->count; owner++) {
        double segments, before = 0;
        for (int64_t i = 0, count = gather(cells, owners, owner, &segments); i < count; before += readings[i++].count) {
            int64_t place = owner * GV_MODES + modes[readings[i].series];
            counts[place * stretches + window_of(before, readings[i].count, segments, stretches)] += readings[i].count;
            times_ns[place] += readings[i].time_ns;
        }
    }
}

/* Adds up the cells of each bin. */
static int64_t join_bins(struct reading *readings, int64_t count)
{
    int64_t joined = 0;
    for (int64_t i = 0; i < count; i++)
        if (joined && readings[joined - 1].bin == readings[i].bin) {
            readings[joined - 1].count += readings[i].count;
            readings[joined - 1].amount += readings[i].amount;
            readings[joined - 1].time_ns += readings[i].time_ns;
        } else
            readings[joined++] = readings[i];
    return joined;
}

/* Each owner's segments and time in up to `most` consecutive windows, which share no bin. Both come as zeros. */
void gv_sum_windows(const struct cells *cells, const struct owners *owners, int64_t most_windows, double *counts,
                    double *times_ns)
{
    struct reading *readings = (struct reading *)owners->readings;
    for (int64_t owner = 0; owner < owners->count; owner++) {
        double segments, before = 0;
        int64_t count = join_bins(readings, gather(cells, owners, owner, &segments));
        int64_t windows = least(most(segments + 0.5, 1), most_windows);
        for (int64_t i = 0; i < count; before += readings[i++].count) {
            int64_t place = owner * most_windows + window_of(before, readings[i].count, segments, windows);
            counts[place] += readings[i].count;
            times_ns[place] += readings[i].time_ns;
        }
    }
}

/* The mean pace of the windows near the one at `quantile`, which is free of the luck in that one. */
static void find_sustained(const struct reading *readings, int64_t count, double segments, int64_t fewest,
                           double quantile, double *best, double *median)
{
    const double total = segments + 0.01; /* shares of a segment may not add up to quite 1 */
    const int64_t windows = least(most(total / fewest, 1), MOST_WINDOWS);
    struct reading sums[MOST_WINDOWS] = {0};
    double before = 0, paces[MOST_WINDOWS], time_ns = 0, amount = 0;
    for (int64_t i = 0; i < count; before += readings[i++].count) {
        struct reading *sum = &sums[window_of(before, readings[i].count, segments, windows)];
        sum->count += readings[i].count;
        sum->amount += readings[i].amount;
        sum->time_ns += readings[i].time_ns;
    }
    int64_t full = 0;
    for (int64_t i = 0; i < windows; i++)
        if (sums[i].count >= segments / windows / 2 && sums[i].amount > 0) {
            int64_t at = full++;
            double pace = (sums[at] = sums[i]).time_ns / sums[i].amount;
            for (; at && paces[at - 1] > pace; at--)
                paces[at] = paces[at - 1];
            paces[at] = pace;
        }
    *best = *median = NAN;
    if (!full)
        return;
    const double low = paces[(int64_t)((full - 1) * quantile)];
    for (int64_t i = 0; i < full; i++) {
        double pace = sums[i].time_ns / sums[i].amount;
        if (pace <= low * PLATEAU && pace >= low / PLATEAU)
            time_ns += sums[i].time_ns, amount += sums[i].amount;
    }
    *best = total >= fewest ? time_ns / amount : NAN;
    *median = paces[(full - 1) / 2];
}

/* A window has at least `fewest` segments. Without `with_scatter`, `steps` and `readings` are 0. */
void gv_find_paces(const struct cells *cells, const struct owners *owners, int64_t fewest, double quantile,
                   bool with_scatter, struct paces *paces)
{
    struct reading *readings = (struct reading *)owners->readings;
    for (int64_t owner = 0; owner < owners->count; owner++) {
        double segments, amount = 0, time_ns = 0, steps = 0, weight = 0;
        int64_t count = gather(cells, owners, owner, &segments);
        find_sustained(readings, count, segments, fewest, quantile, &paces->pace[owner], &paces->median_pace[owner]);
        paces->life_bins[owner] = count ? readings[count - 1].bin - readings[0].bin + 1 : 0;
        for (int64_t i = 0; i < count; i++)
            amount += readings[i].amount, time_ns += readings[i].time_ns;
        count = with_scatter ? join_bins(readings, count) : 0;
        float last = 0;
        for (int64_t i = 0; i < count; i++) {
            float level = logf(readings[i].time_ns / readings[i].amount);
            steps += i ? (level - last) * (level - last) : 0;
            weight += readings[i].count > 1 ? 1 / readings[i].count : readings[i].count;
            last = level;
        }
        paces->count[owner] = segments;
        paces->amount[owner] = amount;
        paces->time_ns[owner] = time_ns;
        paces->steps[owner] = steps;
        paces->readings[owner] = weight;
    }
}

/* Adds each cell's value, times its series' factor, to its series' row of the grid. A row of -1 is none. */
void gv_add_to_grid(const struct cells *cells, const int64_t *first_cell, int64_t series, const float *values,
                    const int64_t *rows, const double *factors, int64_t bins, float *grid)
{
    const int32_t *bin = cells->bin;
    for (int64_t i = 0; i < series; i++) {
        const float factor = factors[i];
        for (int64_t cell = first_cell[i], end = first_cell[i + 1]; cell < end && rows[i] >= 0; cell++)
            grid[rows[i] * bins + bin[cell]] += values[cell] * factor;
    }
}
