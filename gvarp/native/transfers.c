/* Joins requests to their completions, and numbers the transfers of each channel. */
#include "common.h"

#define RANK_BITS 21

void gv_end_transfers(struct transfers *transfers, const struct operations *operations, const int64_t *posts,
                      const int64_t *ends, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        end_transfer(transfers, posts[i], operations->call[ends[i]], operations->role[ends[i]],
                     operations->peer[ends[i]], operations->tag[ends[i]], operations->bytes[ends[i]]);
}

/* The key of a transfer's channel, or UNMATCHED if it has no peer. */
static inline uint64_t channel_of(int64_t role, int64_t comm, int64_t rank, int64_t peer, int64_t tag, int64_t ranks)
{
    uint64_t route = 0;
    if (role != GV_ROLE_COLLECTIVE) {
        if (RARELY(role > GV_ROLE_RECEIVE || (uint64_t)peer >= (uint64_t)ranks || tag == GV_TAG_ANY))
            return UNMATCHED;
        route = role == GV_ROLE_SEND ? (rank << RANK_BITS) + peer : (peer << RANK_BITS) + rank;
        route = ((route + 1) << GV_TAG_BITS) + (tag & ((1 << GV_TAG_BITS) - 1));
    }
    /* The two ends of a message differ in bit 0; bit 1 keeps a key from being UNMATCHED. */
    return (comm * 0xbf58476d1ce4e5b9 + route * 0x94d049bb133111eb) << 2 | 2 | (role == GV_ROLE_RECEIVE);
}

INLINE int64_t give_keys(struct keyed *channels, const struct transfers transfers, const int64_t *order, int64_t count,
                         int64_t ranks, int64_t from)
{
    const struct finder finder = finder_for(channels);
    int64_t *const counts = channels->values;
    for (int64_t i = from; i < count; i++) {
        const int64_t row = order ? order[i] : i, rank = transfers.rank[row], told = transfers.ordinal[row];
        const uint64_t channel =
            channel_of(transfers.role[row], transfers.comm[row], rank, transfers.peer[row], transfers.tag[row], ranks);
        if (RARELY(transfers.key[row] != UNMATCHED || channel == UNMATCHED || told < 0))
            continue;
        const int64_t end = row_of_key(finder, channel + rank * GV_END_STEP);
        if (end < 0)
            return i;
        const int64_t ordinal = told ? told - 1 : counts[end]; /* a window tells it, counted from 1 */
        if (RARELY(ordinal == GV_UNCOUNTED))
            continue;
        counts[end] = ordinal + 1;
        transfers.ordinal[row] = ordinal;
        transfers.key[row] = channel + 4 * ordinal;
    }
    return -1;
}

/* MPI keeps the order within a channel, so the n-th send meets the n-th receive. `channels` counts them. Takes the
 * transfers in the given order, or as they stand if that is NULL. */
int64_t gv_give_keys(struct keyed *channels, struct transfers *transfers, const int64_t *order, int64_t count,
                     int64_t ranks, int64_t from)
{
    return order ? give_keys(channels, *transfers, order, count, ranks, from)
                 : give_keys(channels, *transfers, NULL, count, ranks, from);
}

/* Counts the transfers that one rank's operations say were not recorded. */
int64_t gv_skip_keys(struct keyed *channels, const struct operations *skipped, int64_t rank, int64_t ranks, int64_t from)
{
    for (int64_t i = from; i < skipped->rows; i++) {
        int64_t role = skipped->role[i] - GV_ROLE_SKIPPED_SEND + GV_ROLE_SEND;
        uint64_t channel = channel_of(role, skipped->request[i], rank, skipped->peer[i], skipped->tag[i], ranks);
        int64_t end = search_key(channels, channel + rank * GV_END_STEP);
        if (end < 0)
            return i;
        if (channels->values[end] != GV_UNCOUNTED)
            channels->values[end] += skipped->bytes[i];
    }
    return -1;
}
