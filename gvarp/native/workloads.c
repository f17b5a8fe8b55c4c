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

/* Gives each segment its series, or -1 if it is not scored. A key depends on nothing but the segment itself. */
int64_t gv_find_series(struct keyed *table, const struct work *given, const int64_t *node_keys, int64_t category,
                       int32_t *series, int64_t from)
{
    const struct work work = *given;
    for (int64_t i = from; i < work.rows; i++) {
        if (work.unscored && work.unscored[i]) {
            series[i] = -1;
            continue;
        }
        int64_t key = node_keys[work.node[i]] + node_keys[work.previous[i]] * 0x1d8e4e27c47d124f +
                      category * 0x2d358dccaa6c78a5 + (work.fields ? work.fields[i] : 0);
        int64_t known = table->count, row = row_of_key(table, key + work.rank[i] * 0x8bb84b93962eacc9);
        if (row < 0)
            return i;
        series[i] = row;
        if (row == known) {
            /* The amounts of one key lie within an octave, so the first one's scale suits them all. */
            int64_t exponent = work.amount ? (bits_of(work.amount[i]) >> 52) - 1023 : 0;
            double per_amount = GV_WHOLE / (double)((uint64_t)1 << least(most(exponent, 0), 63));
            ((struct series *)table->values)[row] =
                (struct series){.rank = work.rank[i], .key = key, .first_row = i, .per_amount = per_amount};
        }
    }
    return -1;
}

static inline int64_t own_time_ns(const struct work *work, int64_t row)
{
    return most(work->end_ns[row] - work->from_ns[row] - (work->delay_ns ? work->delay_ns[row] : 0), 1);
}

/* Compares the series' next segment, which is this row, with the neighbours that have come so far. */
static inline int8_t judge_next(struct series *own, const struct work *work, int64_t row)
{
    int64_t place = own->judged++, low = most(place - NEIGHBOURS, 0), count = own->seen - low;
    int32_t level = own->level_sums[(place + 1) & 63] - own->level_sums[place & 63];
    int32_t sum = own->level_sums[own->seen & 63] - own->level_sums[low & 63];
    int64_t excess = level * count - sum;
    if (excess <= steps[0] * count)
        return 0;
    if (work->preempted_ns && work->preempted_ns[row] > 0) { /* time that the scheduler took is never work */
        double kept = 1 - (double)work->preempted_ns[row] / own_time_ns(work, row);
        excess += level_of(kept > 1e-9 ? kept : 1e-9) * count;
    }
    int8_t mode = 0;
    while (mode < GV_MODES - 1 && excess > steps[mode] * count)
        mode++;
    return mode;
}

/* A series remembers its last segments, which are the neighbours of the next tile's first ones.
 * `waiting` is scratch, with 32 rows for each series. */
void gv_find_modes(struct keyed *table, const struct work *given, const int32_t *series, int32_t *waiting,
                   int8_t *modes)
{
    const struct work work = *given;
    struct series *all = (struct series *)table->values;
    for (int64_t i = 0; i < work.rows; i++) {
        if (series[i] < 0)
            continue;
        struct series *own = &all[series[i]];
        int32_t *rows = waiting + 32 * (int64_t)series[i];
        double time_ns = own_time_ns(&work, i);
        int64_t seen = own->seen++;
        int32_t level = level_of(work.amount ? time_ns / work.amount[i] : time_ns);
        own->level_sums[(seen + 1) & 63] = own->level_sums[seen & 63] + level;
        rows[seen & 31] = i;
        if (seen - own->judged >= NEIGHBOURS) {
            int32_t row = rows[own->judged & 31];
            modes[row] = judge_next(own, &work, row);
        }
    }
    for (int64_t i = 0; i < table->count; i++)
        while (all[i].judged < all[i].seen) {
            int32_t row = waiting[32 * i + (all[i].judged & 31)];
            modes[row] = judge_next(&all[i], &work, row);
        }
}
