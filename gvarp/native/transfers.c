/* Joins requests to their completions, and numbers the transfers of each channel. */
#include "common.h"

/* Tags that count the steps would make a channel of every message. Messages this far apart do not overtake. */
#define TAG_BITS 12
#define RANK_BITS 21

static inline void end_transfer(const struct transfers *transfers, int64_t row, const struct operations *operations,
                                int64_t end)
{
    int8_t role = operations->role[end];
    transfers->call[row] = operations->call[end];
    transfers->completed[row] = role == GV_ROLE_COMPLETE;
    if (role == GV_ROLE_COMPLETE && transfers->role[row] == GV_ROLE_RECEIVE) {
        transfers->peer[row] = operations->peer[end];
        transfers->tag[row] = operations->tag[end];
        transfers->bytes[row] = operations->bytes[end];
    } else if (role == GV_ROLE_CANCELLED) {
        transfers->role[row] = GV_ROLE_OTHER;
        transfers->bytes[row] = 0;
    }
}

static inline void begin_transfer(const struct transfers *transfers, int64_t row, const struct calls *calls,
                                  const struct operations *operations, int64_t begin)
{
    int64_t call = operations->call[begin];
    bool posted = operations->role[begin] >= GV_ROLE_POST_SEND;
    transfers->call[row] = posted ? -1 : call;
    transfers->role[row] = operations->role[begin] - posted * (GV_ROLE_POST_SEND - GV_ROLE_SEND);
    transfers->completed[row] = !posted;
    transfers->rank[row] = calls->rank[call];
    transfers->node[row] = calls->node[call];
    transfers->post_ns[row] = calls->enter_ns[call];
    transfers->peer[row] = operations->peer[begin];
    transfers->comm_shape[row] = operations->comm_shape[begin];
    transfers->comm[row] = operations->comm[begin];
    transfers->tag[row] = operations->tag[begin];
    transfers->bytes[row] = operations->bytes[begin];
    transfers->id[row] = operations->id[begin];
}

/* Fills the rows after the carried ones, and ends the requests that their own thread posted in this block, which
 * nearly all are. Lists the other ends in `missed`, and returns their number. `row_of` is scratch. */
int64_t gv_begin_transfers(struct transfers *given, int64_t carried, const struct calls *given_calls,
                           const struct operations *given_operations, int64_t *row_of, int64_t *missed)
{
    const struct transfers transfers = *given; /* copies, which the compiler knows that no store changes */
    const struct calls calls = *given_calls;
    const struct operations operations = *given_operations;
    int64_t next = carried, misses = 0;
    for (int64_t i = 0; i < operations.rows; i++) {
        row_of[i] = -1;
        if (operations.role[i] <= GV_ROLE_POST_OTHER) {
            begin_transfer(&transfers, next, &calls, &operations, i);
            row_of[i] = next++;
        } else if (operations.role[i] <= GV_ROLE_CANCELLED) {
            int64_t request = operations.request[i], post = i - (operations.id[i] - request);
            int64_t row = post >= 0 && post < i ? row_of[post] : -1;
            if (row >= 0 && transfers.id[row] == request && transfers.rank[row] == calls.rank[operations.call[i]])
                end_transfer(&transfers, row, &operations, i);
            else
                missed[misses++] = i;
        }
    }
    memset(transfers.key + carried, UNMATCHED, 8 * (next - carried));
    memset(transfers.ordinal + carried, 0, 8 * (next - carried));
    return misses;
}

void gv_end_transfers(struct transfers *transfers, const struct operations *operations, const int64_t *posts,
                      const int64_t *ends, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        end_transfer(transfers, posts[i], operations, ends[i]);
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
