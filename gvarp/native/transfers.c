/* Joins requests to their completions, and numbers the transfers of each channel. */
#include "common.h"

/* Tags that count the steps would make a channel of every message. Messages this far apart do not overtake. */
#define TAG_BITS 12
#define RANK_BITS 21

void gv_end_transfers(struct transfers *transfers, const struct operations *operations, const int64_t *posts,
                      const int64_t *ends, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        end_transfer(transfers, posts[i], operations->call[ends[i]], operations->role[ends[i]],
                     operations->peer[ends[i]], operations->tag[ends[i]], operations->bytes[ends[i]]);
}

/* MPI keeps the order within a channel, so the n-th send meets the n-th receive. `channels` counts them. Takes the
 * transfers in the given order, or as they stand if that is NULL. */
int64_t gv_give_keys(struct keyed *channels, struct transfers *given, const int64_t *order, int64_t count,
                     int64_t ranks, int64_t from)
{
    const struct transfers transfers = *given;
    for (int64_t i = from; i < count; i++) {
        int64_t row = order ? order[i] : i;
        int64_t role = transfers.role[row], rank = transfers.rank[row], peer = transfers.peer[row];
        bool is_message = role <= GV_ROLE_RECEIVE && peer >= 0 && peer < ranks && transfers.tag[row] != GV_TAG_ANY;
        if (transfers.key[row] != UNMATCHED || !(is_message || role == GV_ROLE_COLLECTIVE))
            continue;
        uint64_t route = 0;
        if (is_message) {
            route = role == GV_ROLE_SEND ? (rank << RANK_BITS) + peer : (peer << RANK_BITS) + rank;
            route = ((route + 1) << TAG_BITS) + (transfers.tag[row] & ((1 << TAG_BITS) - 1));
        }
        uint64_t channel = transfers.comm[row] * 0xbf58476d1ce4e5b9 + route * 0x94d049bb133111eb;
        /* The two ends of a message differ in bit 0; bit 1 keeps a key from being UNMATCHED. */
        channel = channel << 2 | 2 | (role == GV_ROLE_RECEIVE);
        int64_t end = row_of_key(channels, channel + rank * GV_END_STEP);
        if (end < 0)
            return i;
        if (channels->values[end] != GV_UNCOUNTED) {
            transfers.ordinal[row] = channels->values[end]++;
            transfers.key[row] = channel + 4 * transfers.ordinal[row];
        }
    }
    return -1;
}
