/* The walk along the critical path, and the order in which messages were received. */
#include "common.h"

/* Goes back in time from `end_ns` on `rank`, and over to the late rank wherever it meets a wait. Each rank's hops are
 * in time order, from its row in `first` to that in `stop`, which is used up. `path` has room for one row more than
 * there are hops. Returns how many it got. */
int64_t gv_walk_path(const struct hops *hops, const int64_t *first, int64_t *stop, int64_t rank, int64_t start_ns,
                     int64_t end_ns, struct bookings *path)
{
    int64_t rows = 0;
    while (end_ns > start_ns) {
        int64_t row = stop[rank] - 1;
        while (row >= first[rank] && hops->from_ns[row] >= end_ns)
            row--;
        const bool waited = row >= first[rank];
        const int64_t since_ns = waited ? most(least(hops->ready_ns[row], end_ns), start_ns) : start_ns;
        path->rank[rows] = rank;
        path->start_ns[rows] = since_ns;
        path->end_ns[rows] = end_ns;
        path->amount[rows++] = end_ns - since_ns;
        if (!waited)
            break;
        stop[rank] = row;
        rank = hops->late_rank[row];
        end_ns = since_ns;
    }
    return rows;
}

/* Lists the calls that waited for another rank, as hops and by their rows. Returns how many there are. */
int64_t gv_list_hops(const struct waiting_calls *given, struct hops *given_hops, int64_t *rows)
{
    const struct waiting_calls calls = *given; /* copies, which the compiler knows that no store changes */
    const struct hops hops = *given_hops;
    int64_t listed = 0, count = 0;
    for (int64_t i = 0; i < calls.rows; i++) {
        rows[listed] = i;
        listed += calls.late_rank[i] >= 0;
    }
    for (int64_t at = 0; at < listed; at++) {
        const int64_t i = rows[count] = rows[at];
        hops.rank[count] = calls.rank[i];
        hops.late_rank[count] = calls.late_rank[i];
        hops.from_ns[count] = calls.wait_from_ns[i];
        hops.ready_ns[count] = calls.ready_ns[i];
        count += (calls.ready_ns[i] > calls.wait_from_ns[i]) & (calls.late_rank[i] != calls.rank[i]);
    }
    return count;
}

/* Lists the receives whose message was sent before one that their rank had received already, and returns how many
 * there are. Also marks their calls. */
int64_t gv_list_overtaken(const struct transfers *given, const struct peers *given_peers, int64_t *rows, bool *of_call)
{
    const struct transfers transfers = *given;
    const struct peers peers = *given_peers;
    int64_t newest_ns = LONG_AGO, rank = -1, count = 0;
    for (int64_t i = 0; i < transfers.rows; i++) {
        if (transfers.role[i] != GV_ROLE_RECEIVE || peers.rank[i] < 0)
            continue;
        if (transfers.rank[i] != rank)
            rank = transfers.rank[i], newest_ns = LONG_AGO;
        rows[count] = i;
        count += peers.post_ns[i] < least(newest_ns, transfers.post_ns[i]);
        newest_ns = most(newest_ns, peers.post_ns[i]);
    }
    for (int64_t i = 0; i < count; i++)
        of_call[transfers.call[rows[i]]] = true;
    return count;
}
