/* When each transfer's peer arrived, and how long each call waited for that. */
#include "common.h"

void gv_clock_shifts(const int32_t *ranks, const int64_t *times_ns, int64_t rows, const int64_t *clock_of,
                     const double *values_ns, int64_t knots, int64_t first_ns, double step_ns, int64_t *shifts_ns)
{
    double last = knots - 1.000001;
    for (int64_t i = 0; i < rows; i++) {
        double place = (times_ns[i] - first_ns) / step_ns;
        place = place > 0 ? (place < last ? place : last) : 0;
        int64_t knot = place;
        const double *value = values_ns + clock_of[ranks[i]] * knots + knot;
        double shift_ns = value[0] + (value[1] - value[0]) * (place - knot);
        shifts_ns[i] = shift_ns > -0x1p63 && shift_ns < 0x1p63 ? (int64_t)shift_ns : 0;
    }
}

/* A record for each of these rows of the transfers. The last two arguments are by call. */
void gv_make_records(struct records *given, const struct transfers *given_transfers, const int64_t *rows,
                     const int64_t *enter_ns, const int64_t *resumed_ns)
{
    const struct records records = *given; /* copies, which the compiler knows that no store changes */
    const struct transfers transfers = *given_transfers;
    for (int64_t i = 0; i < records.rows; i++) {
        int64_t row = rows[i], call = transfers.call[row], post_ns = transfers.post_ns[row];
        records.key[i] = transfers.key[row];
        records.rank[i] = transfers.rank[row];
        records.post_ns[i] = post_ns;
        /* Many libraries move a message only while its owner is inside MPI, so that moment counts too. */
        records.progress_ns[i] = (resumed_ns[call] > post_ns ? resumed_ns[call] : enter_ns[call]) - post_ns;
    }
}

static inline int64_t progress_of(const struct records *records, int64_t row)
{
    float after_ns = records->progress_ns[row];
    return records->post_ns[row] + (after_ns > -0x1p63f && after_ns < 0x1p63f ? (int64_t)after_ns : 0);
}

/* Sets the peers that have a record in the span, and leaves the others. */
void gv_find_peers(struct peers *given, const struct transfers *transfers, const struct records *given_records,
                   struct slots *slots, int64_t first_ns, int64_t last_ns)
{
    const struct peers peers = *given;
    const struct records records = *given_records;
    const struct slots table = *slots;
    const int64_t *keys = transfers->key;
    const int8_t *roles = transfers->role;
    for (int64_t row = records.rows - 1; row >= 0; row--)
        if (records.post_ns[row] <= last_ns && progress_of(&records, row) >= first_ns)
            *slot_of(table, records.key, records.key[row]) = row + 1;
    for (int64_t i = 0; i < peers.rows; i++) {
        if (keys[i] == UNMATCHED)
            continue;
        int64_t row = *slot_of(table, records.key, keys[i] ^ (roles[i] != GV_ROLE_COLLECTIVE)) - 1;
        if (row >= 0) {
            peers.post_ns[i] = records.post_ns[row];
            peers.progress_ns[i] = progress_of(&records, row);
            peers.rank[i] = records.rank[row];
        }
    }
}

/* Each call's row comes with its wait_from_ns, and as it is for a call that completed nothing. */
void gv_find_waits(struct waits *given, const struct calls *calls, const struct transfers *given_transfers,
                   const struct peers *given_peers, const int64_t *host_of, int64_t ranks)
{
    const struct waits waits = *given;
    const struct transfers transfers = *given_transfers;
    const struct peers peers = *given_peers;
    const int64_t *enters_ns = calls->enter_ns, *exits_ns = calls->exit_ns;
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

        bool is_remote = !is_collective && peer >= 0 && host_of[least(peer, ranks - 1)] != host_of[rank];
        int64_t flight_ns = least(GV_FLIGHT_NS + transfers.bytes[i], GV_MAX_FLIGHT_NS);
        waits.transfers[call]++;
        waits.bytes[call] += transfers.bytes[i];
        waits.remote[call] += is_remote;
        waits.root[call] |= is_collective & (peer == rank);
        waits.asynchronous[call] |= transfers.post_ns[i] < enter_ns;
        waits.overlapped[call] &= !(in_time & (arrived_ns > enter_ns - flight_ns));
        waits.unknown_wait[call] |= (is_collective & (!in_time | (progress_ns > post_ns))) |
                                    ((transfers.key[i] == UNMATCHED) & (is_collective | is_remote));
    }
}
