/* Sums over rows: by key, and by label and bin. */
#include "common.h"

/* `totals` has room for every row. Returns how many keys there are, or -1 if the slots are too few. */
int64_t gv_totals(const int64_t *keys, const int64_t *values, int64_t rows, struct slots *slots, struct totals *given)
{
    const struct totals totals = *given; /* copies, which the compiler knows that no store changes */
    const struct slots table = *slots;
    int64_t groups = 0;
    for (int64_t i = 0; i < rows; i++) {
        int32_t *slot = slot_of(table, totals.key, keys[i]);
        if (!*slot) {
            if (is_full(table, groups))
                return -1;
            totals.key[groups] = keys[i];
            totals.count[groups] = totals.total[groups] = 0;
            *slot = ++groups;
        }
        int64_t group = *slot - 1;
        totals.count[group]++;
        totals.total[group] += values[i];
        totals.row[group] = i;
    }
    return groups;
}

/* Times mostly rise, so the bin of the last one saves a division. */
static inline int64_t bin_of(struct axis axis, int64_t time_ns, int64_t guess)
{
    int64_t since_ns = time_ns - axis.start_ns;
    if ((uint64_t)(since_ns - guess * axis.width_ns) < (uint64_t)axis.width_ns)
        return guess;
    return least(most(since_ns / axis.width_ns, 0), axis.bins - 1);
}

/* `amounts` has `kinds` columns. Each cell gets a key, its label times the bins plus its bin, and a row of `sums`,
 * which come as zeros. Returns how many cells there are, or -1 if more than `room`. */
int64_t gv_spread(const struct axis *given_axis, const struct intervals *given, const double *amounts, int64_t kinds,
                  struct slots *slots, int64_t room, int64_t *keys, double *sums)
{
    const struct axis axis = *given_axis;
    const struct intervals intervals = *given;
    const struct slots table = *slots;
    int64_t cells = 0, last = 0;
    for (int64_t i = 0; i < intervals.rows; i++) {
        int64_t start_ns = intervals.start_ns[i], end_ns = intervals.end_ns[i], first = bin_of(axis, start_ns, last);
        last = most(bin_of(axis, end_ns - 1, first), first);
        for (int64_t bin = first; bin <= last; bin++) {
            double share = 1;
            if (last > first) {
                int64_t edge_ns = axis.start_ns + bin * axis.width_ns;
                int64_t from_ns = bin == first ? start_ns : edge_ns;
                share = (double)(least(end_ns, edge_ns + axis.width_ns) - from_ns) / (end_ns - start_ns);
            }
            int64_t key = intervals.label[i] * axis.bins + bin;
            int32_t *slot = slot_of(table, keys, key);
            if (!*slot) {
                if (cells == room)
                    return -1;
                keys[cells] = key;
                *slot = ++cells;
            }
            double *sum = sums + (*slot - 1) * kinds;
            for (int64_t kind = 0; kind < kinds; kind++)
                sum[kind] += amounts[kind * intervals.rows + i] * share;
        }
    }
    return cells;
}
