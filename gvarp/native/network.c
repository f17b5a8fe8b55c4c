/* Picks the calls and transfers that tell of the links between hosts. network/patterns.py explains. */
#include "common.h"

/* Lists about `most_calls` at most of those that completed transfers after a known wait, and returns how many.
 * Each stands for `stride` of them. */
int64_t gv_sample_transferring_calls(const struct waiting_calls *given, int64_t most_calls, int64_t scramble,
                                     int64_t *stride, int64_t *rows)
{
    const struct waiting_calls calls = *given; /* a copy, which the compiler knows that no store changes */
    int64_t count = 0, drawn = 0;
    for (int64_t i = 0; i < calls.rows; i++) {
        rows[count] = i;
        count += (calls.transfers[i] > 0) & !calls.unknown_wait[i];
    }
    const int32_t one_in = *stride = (count + most_calls - 1) / most_calls;
    if (one_in <= 1)
        return count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t mixed = calls.end_ns[rows[i]] * scramble;
        const int32_t lot = (mixed ^ mixed >> 29) * scramble >> 40;
        rows[drawn] = rows[i];
        drawn += lot % one_in == 0;
    }
    return drawn;
}

/* Lists the collectives and the transfers between hosts that the calls marked in `of_call` completed. */
int64_t gv_list_remote_transfers(const struct transfers *given, const bool *of_call, const int64_t *host_of,
                                 int64_t ranks, int64_t *rows)
{
    const struct transfers transfers = *given;
    int64_t count = 0;
    for (int64_t i = 0; i < transfers.rows; i++) {
        const int64_t peer = least(most(transfers.peer[i], 0), ranks - 1);
        if (transfers.role[i] == GV_ROLE_COLLECTIVE || host_of[transfers.rank[i]] != host_of[peer]) {
            rows[count] = i;
            count += of_call[transfers.call[i]] & transfers.completed[i];
        }
    }
    return count;
}
