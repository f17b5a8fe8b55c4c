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

/* Marks the receives whose message was sent before one that their rank had received already. */
void gv_find_overtaken(const struct transfers *given, const struct peers *peers, bool *overtaken)
{
    const struct transfers transfers = *given; /* a copy, which the compiler knows that no store changes */
    int64_t newest_ns = LONG_AGO;
    for (int64_t i = 0; i < transfers.rows; i++) {
        const int64_t sent_ns = peers->post_ns[i];
        if (i && transfers.rank[i] != transfers.rank[i - 1])
            newest_ns = LONG_AGO;
        const bool received = transfers.role[i] == GV_ROLE_RECEIVE && peers->rank[i] >= 0;
        overtaken[i] = received && sent_ns < newest_ns && sent_ns < transfers.post_ns[i];
        if (received)
            newest_ns = most(newest_ns, sent_ns);
    }
}
