/* Counts the edges of the state transition graph. A key is the source node above 32 bits of the target. */
#include "common.h"

/* Each edge from one call to the next has a count, the time between the two, and the time in the second. */
int64_t gv_count_calls(struct keyed *edges, const struct calls *given, int64_t from)
{
    const struct calls calls = *given; /* a copy, which the compiler knows that no store changes */
    const struct finder finder = finder_for(edges);
    int64_t *const values = edges->values;
    for (int64_t i = from; i < calls.rows; i++) {
        int64_t row = row_of_key(finder, calls.previous[i] << 32 | calls.node[i]);
        if (row < 0)
            return i;
        int64_t *sums = values + 3 * row;
        sums[0]++;
        sums[1] += calls.gap_ns[i];
        sums[2] += calls.exit_ns[i] - calls.enter_ns[i];
    }
    return -1;
}

/* Each edge from a wait to the post that it completes has a count and bytes. Other transfers have the source 0. */
int64_t gv_count_transfers(struct keyed *edges, const struct transfers *given, const struct calls *calls, int64_t from)
{
    const struct transfers transfers = *given;
    const int64_t *enter_ns = calls->enter_ns, *node = calls->node;
    const struct finder finder = finder_for(edges);
    int64_t *const values = edges->values;
    for (int64_t i = from; i < transfers.rows; i++) {
        int64_t call = transfers.call[i];
        int64_t source = transfers.completed[i] && transfers.post_ns[i] < enter_ns[call] ? node[call] : 0;
        int64_t row = row_of_key(finder, source << 32 | transfers.node[i]);
        if (row < 0)
            return i;
        values[2 * row]++;
        values[2 * row + 1] += transfers.bytes[i];
    }
    return -1;
}
