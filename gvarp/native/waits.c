/* How long each call waited for its peers. */
#include "common.h"

/* Sets each call's row as it is if the call completed nothing. */
static void begin_waits(struct waits waits, struct calls calls, const bool *is_poll)
{
    for (int64_t i = 0; i < calls.rows; i++) {
        /* A call that follows polls or a probe has been waiting since the first of them. */
        bool goes_on = is_poll[calls.previous[i]] && calls.gap_ns[i] < GV_FLIGHT_NS && i &&
                       calls.rank[i] == calls.rank[i - 1] && calls.thread[i] == calls.thread[i - 1];
        waits.ready_ns[i] = waits.wait_from_ns[i] = goes_on ? waits.wait_from_ns[i - 1] : calls.enter_ns[i];
    }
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

void gv_find_waits(struct waits *given, const struct calls *calls, const struct transfers *given_transfers,
                   const struct peers *given_peers, const int64_t *host_of, int64_t ranks, const bool *is_poll)
{
    const struct waits waits = *given; /* copies, which the compiler knows that no store changes */
    const struct transfers transfers = *given_transfers;
    const struct peers peers = *given_peers;
    const int64_t *enters_ns = calls->enter_ns, *exits_ns = calls->exit_ns;
    begin_waits(waits, *calls, is_poll);
    for (int64_t i = 0; i < transfers.rows; i++) {
        int64_t call = transfers.call[i], rank = transfers.rank[i], peer = transfers.peer[i];
        bool is_collective = transfers.role[i] == GV_ROLE_COLLECTIVE;
        if (is_collective)
            waits.comm_shape[call] = transfers.comm_shape[i];
        if (!transfers.completed[i])
            continue;
        int64_t enter_ns = enters_ns[call], exit_ns = exits_ns[call], ready_ns = waits.ready_ns[call];
        int64_t post_ns = peers.post_ns[i], progress_ns = peers.progress_ns[i];
        /* A peer that came after the call had returned did not hold it up. */
        bool in_time = post_ns <= exit_ns + GV_CLOCK_ERROR_NS;
        int64_t arrived_ns = least(progress_ns < exit_ns ? progress_ns : post_ns, exit_ns);
        bool later = in_time & (arrived_ns > ready_ns);
        bool latest = in_time & (arrived_ns >= ready_ns) & (arrived_ns > waits.wait_from_ns[call]);
        waits.ready_ns[call] = ready_ns = later ? arrived_ns : ready_ns;
        waits.late_rank[call] = latest ? peers.rank[i] : waits.late_rank[call];
        waits.progressed[call] &= !later;
        waits.progressed[call] |= (arrived_ns == ready_ns) & (arrived_ns > post_ns);

        bool is_message = transfers.role[i] <= GV_ROLE_RECEIVE;
        bool is_remote = !is_collective && peer >= 0 && host_of[least(peer, ranks - 1)] != host_of[rank];
        int64_t flight_ns = least(GV_FLIGHT_NS + transfers.bytes[i], GV_MAX_FLIGHT_NS);
        waits.transfers[call]++;
        waits.bytes[call] += transfers.bytes[i];
        waits.remote[call] += is_remote;
        waits.root[call] |= is_collective & (peer == rank);
        waits.asynchronous[call] |= transfers.post_ns[i] < enter_ns;
        waits.overlapped[call] &= !(in_time & (arrived_ns > enter_ns - flight_ns));
        waits.unknown_wait[call] |= (is_collective & (!in_time | (progress_ns > post_ns))) |
                                    ((transfers.key[i] == UNMATCHED) & (is_collective | (is_message & (peer >= 0)) | is_remote));
    }
}
