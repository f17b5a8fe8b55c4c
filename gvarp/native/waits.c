/* How long each call waited for its peers. */
#include "common.h"

enum { BRIEF = 32 }; /* a delay of less than one in so many parts of a transfer is below the least slowdown */

/* Sets each call's row as it is if the call completed nothing. `is_poll` is by node, or NULL without polls. */
static void begin_waits(struct waits waits, struct calls calls, const bool *is_poll)
{
    memcpy(waits.wait_from_ns, calls.enter_ns, 8 * calls.rows);
    /* A call that follows polls or a probe has been waiting since the first of them. */
    for (int64_t i = 1; is_poll && i < calls.rows; i++)
        if (is_poll[calls.previous[i]] && calls.gap_ns[i] < GV_FLIGHT_NS && calls.rank[i] == calls.rank[i - 1] &&
            calls.thread[i] == calls.thread[i - 1])
            waits.wait_from_ns[i] = waits.wait_from_ns[i - 1];
    memcpy(waits.ready_ns, waits.wait_from_ns, 8 * calls.rows);
    memset(waits.bytes, 0, 8 * calls.rows);
    memset(waits.late_rank, -1, 4 * calls.rows);
    memset(waits.overlapped, true, calls.rows);
    int32_t *counts[] = {waits.transfers, waits.remote, waits.comm_shape};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        memset(counts[i], 0, 4 * calls.rows);
    bool *flags[] = {waits.root, waits.asynchronous, waits.progressed, waits.unknown_wait};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        memset(flags[i], false, calls.rows);
}

/* One call's row of the waits, while its transfers are gone through. */
struct wait {
    int64_t from_ns, ready_ns, bytes;
    int32_t late_rank, transfers, remote;
    bool root, asynchronous, progressed, overlapped, unknown;
};

static inline struct wait load(const struct waits *waits, int64_t call)
{
    int64_t from_ns = waits->wait_from_ns[call];
    if (!waits->transfers[call])
        return (struct wait){.from_ns = from_ns, .ready_ns = from_ns, .late_rank = -1, .overlapped = true};
    return (struct wait){from_ns,                   waits->ready_ns[call],   waits->bytes[call],
                         waits->late_rank[call],    waits->transfers[call],  waits->remote[call],
                         waits->root[call],         waits->asynchronous[call], waits->progressed[call],
                         waits->overlapped[call],   waits->unknown_wait[call]};
}

static inline void store(const struct waits *waits, int64_t call, struct wait wait)
{
    waits->ready_ns[call] = wait.ready_ns;
    waits->bytes[call] = wait.bytes;
    waits->late_rank[call] = wait.late_rank;
    waits->transfers[call] = wait.transfers;
    waits->remote[call] = wait.remote;
    waits->root[call] = wait.root;
    waits->asynchronous[call] = wait.asynchronous;
    waits->progressed[call] = wait.progressed;
    waits->overlapped[call] = wait.overlapped;
    waits->unknown_wait[call] = wait.unknown;
}

void gv_find_waits(struct waits *waits, const struct calls *calls, const struct transfers *given_transfers,
                   const struct peers *given_peers, const int64_t *host_of, int64_t ranks, const bool *is_poll)
{
    const struct transfers transfers = *given_transfers; /* copies, which the compiler knows that no store changes */
    const struct peers peers = *given_peers;
    begin_waits(*waits, *calls, is_poll);
    for (int64_t i = 0; i < transfers.rows;) {
        const int64_t call = transfers.call[i], enter_ns = calls->enter_ns[call], exit_ns = calls->exit_ns[call];
        const int64_t rank = transfers.rank[i], host = host_of[rank];
        struct wait wait = load(waits, call);
        for (; i < transfers.rows && transfers.call[i] == call; i++) {
            const int64_t role = transfers.role[i], peer = transfers.peer[i];
            if (role == GV_ROLE_COLLECTIVE)
                waits->comm_shape[call] = transfers.comm_shape[i];
            if (!transfers.completed[i])
                continue;
            const int64_t post_ns = peers.post_ns[i];
            /* In a long call on many ranks, some daemon always takes a core for a moment. That hides no slow link. */
            const bool brief = role == GV_ROLE_COLLECTIVE && peers.progress_ns[i] - post_ns < (exit_ns - post_ns) / BRIEF;
            const int64_t progress_ns = brief ? post_ns : peers.progress_ns[i];
            /* A peer that came after the call had returned did not hold it up. */
            const bool in_time = post_ns <= exit_ns + GV_CLOCK_ERROR_NS;
            const int64_t arrived_ns =
                in_time ? least(progress_ns < exit_ns ? progress_ns : post_ns, exit_ns) : LONG_AGO;
            if (arrived_ns >= wait.ready_ns) {
                wait.progressed = (wait.progressed & (arrived_ns == wait.ready_ns)) | (arrived_ns > post_ns);
                wait.late_rank = arrived_ns > wait.from_ns ? peers.rank[i] : wait.late_rank;
                wait.ready_ns = arrived_ns;
            }
            wait.transfers++;
            wait.bytes += transfers.bytes[i];
            wait.asynchronous |= transfers.post_ns[i] < enter_ns;
            wait.overlapped &= arrived_ns <= enter_ns - least(GV_FLIGHT_NS + transfers.bytes[i], GV_MAX_FLIGHT_NS);
            if (role == GV_ROLE_COLLECTIVE) {
                wait.root |= peer == rank;
                wait.unknown |= !in_time | (progress_ns > post_ns) | (transfers.key[i] == UNMATCHED);
            } else if (peer >= 0) {
                bool is_remote = host_of[least(peer, ranks - 1)] != host;
                wait.remote += is_remote;
                bool needs_peer = is_remote || (role <= GV_ROLE_RECEIVE && peer != rank);
                wait.unknown |= needs_peer && transfers.key[i] == UNMATCHED;
            }
        }
        store(waits, call, wait);
    }
}

/* How long each call waited for `ready_ns`. Lists the calls whose wait may have ended otherwise, and counts them. */
VECTORS int64_t gv_time_waits(const struct waiting_calls *given, int64_t *restrict waited_ns, int64_t *restrict unknown)
{
    const struct waiting_calls calls = *given;
    int64_t count = 0;
    for (int64_t i = 0; i < calls.rows; i++)
        waited_ns[i] = least(most(calls.ready_ns[i], calls.start_ns[i]), calls.end_ns[i]) - calls.start_ns[i];
    for (int64_t i = 0; i < calls.rows; i++) {
        /* A communication kernel that names no peer spins until one comes, which takes far longer than its transfer. */
        const bool spins = calls.thread[i] == GV_DEVICE_THREAD && !calls.transfers[i];
        if (calls.unknown_wait[i] || calls.late_rank[i] == calls.rank[i] || spins)
            unknown[count++] = i;
    }
    return count;
}
