/* Sorts segments into series, by rank and workload, and into the modes of their series. modes.py explains those. */
#include "common.h"

#define NEIGHBOURS 16 /* on each side */
#define OCTAVE 4096   /* levels are logarithms in fixed point, so that their running sums are exact */

/* Octaves above the neighbours at which each longer mode begins. Several keep a checkpoint apart from mere jitter. */
static const int64_t steps[GV_MODES - 1] = {0.4 * OCTAVE, 2.5 * OCTAVE, 5 * OCTAVE, 8 * OCTAVE};

static inline int64_t bits_of(double value)
{
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static int16_t level_of_mantissa[1024];

__attribute__((constructor)) static void make_level_table(void)
{
    for (int i = 0; i < 1024; i++) {
        double part = (i + 0.5) / 1024; /* a cubic is within a thousandth of the logarithm of 1 + part */
        level_of_mantissa[i] = OCTAVE * (part + part * (1 - part) * (0.4228 - 0.1592 * part));
    }
}

/* The logarithm of a positive number. */
static inline int32_t level_of(double value)
{
    int64_t bits = bits_of(value);
    return ((bits >> 52) - 1023) * OCTAVE + level_of_mantissa[bits >> 42 & 1023];
}

/* Sizes count by the octave, and `amount` scales the time within it. */
void gv_comm_work(const struct completions *given, const bool *scored_nodes, bool score_async, int64_t latency_bytes,
                  int64_t *from_ns, int64_t *fields, double *amount, bool *unscored)
{
    const struct completions calls = *given; /* a copy, which the compiler knows that no store changes */
    const double per_byte = 1.0 / latency_bytes;
    for (int64_t i = 0; i < calls.rows; i++) {
        unscored[i] = !calls.transfers[i] || !scored_nodes[calls.node[i]] || calls.unknown_wait[i] ||
                      (!score_async && calls.asynchronous[i]);
        if (unscored[i])
            continue;
        from_ns[i] = most(calls.start_ns[i], calls.ready_ns[i]);
        amount[i] = most(calls.bytes[i], 0) * per_byte + 1;
        uint64_t flags =
            (bits_of(amount[i]) >> 52) * 8 + calls.root[i] * 4 + calls.progressed[i] * 2 + calls.overlapped[i];
        fields[i] = flags * 0xa0761d6478bd642f + calls.transfers[i] * 0xe7037ed1a0b428db +
                    calls.remote[i] * 0x8ebc6af09c88c6e3 + calls.comm_shape[i] * 0x589965cc75374cc3;
    }
}

static __attribute__((noinline)) void begin_series(struct keyed *table, const struct work *work, int64_t row, int64_t key)
{
    /* The amounts of one key lie within an octave, so the first one's scale suits them all. */
    int64_t exponent = work->amount ? (bits_of(work->amount[row]) >> 52) - 1023 : 0;
    double per_amount = GV_WHOLE / (double)((uint64_t)1 << least(most(exponent, 0), 63));
    ((struct series *)table->values)[table->count - 1] =
        (struct series){.rank = work->rank[row], .key = key, .first_row = row, .per_amount = per_amount};
}

INLINE int64_t find_series(struct keyed *table, const struct work *work, const bool *unscored, const int64_t *fields,
                           const int64_t *node_keys, int64_t category, int32_t *series, int64_t from)
{
    const struct finder finder = finder_for(table);
    const int64_t *node = work->node, *previous = work->previous, rows = work->rows;
    const int32_t *rank = work->rank;
    for (int64_t i = from, known = table->count; i < rows; i++) {
        if (unscored && unscored[i]) {
            series[i] = -1;
            continue;
        }
        const int64_t key = node_keys[node[i]] + node_keys[previous[i]] * 0x1d8e4e27c47d124f +
                            category * 0x2d358dccaa6c78a5 + (fields ? fields[i] : 0);
        const int64_t row = row_of_key(finder, key + rank[i] * 0x8bb84b93962eacc9);
        if (row < 0)
            return i;
        series[i] = row;
        if (RARELY(row == known)) {
            begin_series(table, work, i, key);
            known++;
        }
    }
    return -1;
}

/* Gives each segment its series, or -1 if it is not scored. A key depends on nothing but the segment itself. */
int64_t gv_find_series(struct keyed *table, const struct work *work, const int64_t *node_keys, int64_t category,
                       int32_t *series, int64_t from)
{
    return work->unscored || work->fields
               ? find_series(table, work, work->unscored, work->fields, node_keys, category, series, from)
               : find_series(table, work, NULL, NULL, node_keys, category, series, from);
}

static inline int64_t own_time_ns(const struct work *work, int64_t row)
{
    return most(work->end_ns[row] - work->from_ns[row] - (work->delay_ns ? work->delay_ns[row] : 0), 1);
}

/* The mode of a segment whose level, times the `count` of it and its neighbours, exceeds their sum by `excess`. */
static __attribute__((noinline)) int8_t mode_of(const struct work *work, int64_t row, int64_t excess, int64_t count)
{
    if (work->preempted_ns && work->preempted_ns[row] > 0) { /* time that the scheduler took is never work */
        double kept = 1 - (double)work->preempted_ns[row] / own_time_ns(work, row);
        excess += level_of(kept > 1e-9 ? kept : 1e-9) * count;
    }
    int8_t mode = 0;
    while (mode < GV_MODES - 1 && excess > steps[mode] * count)
        mode++;
    return mode;
}

/* Compares the series' segment at `place` with the `count` segments around it, which end with the newest one.
 * `rows` has the rows of the last ones, by their place. */
INLINE void judge(const struct series *own, const struct work *work, int64_t place, int64_t count, const int32_t *rows,
                  int8_t *modes)
{
    const int32_t level = own->level_sums[(place + 1) & 63] - own->level_sums[place & 63];
    const int32_t sum = own->level_sums[own->seen & 63] - own->level_sums[(own->seen - count) & 63];
    const int64_t excess = level * count - sum;
    if (RARELY(excess > steps[0] * count))
        modes[rows[place & 31]] = mode_of(work, rows[place & 31], excess, count);
}

INLINE void judge_next(struct series *own, const struct work *work, const int32_t *rows, int8_t *modes)
{
    const int64_t place = own->judged++;
    judge(own, work, place, own->seen - most(place - NEIGHBOURS, 0), rows, modes);
}

INLINE void find_modes(struct series *all, const struct work *given, const struct work work, const int32_t *series,
                       int32_t *waiting, int8_t *modes)
{
    for (int64_t i = 0; i < work.rows; i++) {
        if (series[i] < 0)
            continue;
        struct series *own = &all[series[i]];
        int32_t *rows = waiting + 32 * (int64_t)series[i];
        const double time_ns = own_time_ns(&work, i);
        const int64_t seen = own->seen++;
        const int32_t level = level_of(work.amount ? time_ns / work.amount[i] : time_ns);
        own->level_sums[(seen + 1) & 63] = own->level_sums[seen & 63] + level;
        rows[seen & 31] = i;
        if (seen - own->judged < NEIGHBOURS)
            continue;
        if (RARELY(seen < 2 * NEIGHBOURS))
            judge_next(own, given, rows, modes);
        else
            judge(own, given, own->judged++, 2 * NEIGHBOURS + 1, rows, modes);
    }
}

/* A series remembers its last segments, which are the neighbours of the next tile's first ones.
 * `waiting` is scratch, with 32 rows for each series, and `modes` comes as zeros. */
void gv_find_modes(struct keyed *table, const struct work *work, const int32_t *series, int32_t *waiting, int8_t *modes)
{
    struct series *all = (struct series *)table->values;
    struct work plain = *work;
    plain.amount = NULL, plain.delay_ns = NULL;
    if (work->amount || work->delay_ns)
        find_modes(all, work, *work, series, waiting, modes);
    else
        find_modes(all, work, plain, series, waiting, modes);
    for (int64_t i = 0; i < table->count; i++)
        while (all[i].judged < all[i].seen)
            judge_next(&all[i], work, waiting + 32 * i, modes);
}
