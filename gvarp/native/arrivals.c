/* Makes the records that tell a transfer's peers when it began, and finds each transfer's peer among them. */
#include "common.h"

/* The calls at which a thread got its core back come with that time. It holds for the thread's later calls too. */
void gv_carry_resumed(const struct calls *calls, int64_t *resumed_ns)
{
    const int32_t *rank = calls->rank, *thread = calls->thread;
    for (int64_t i = 1, rows = calls->rows; i < rows; i++)
        if (resumed_ns[i] == LONG_AGO && rank[i] == rank[i - 1] && thread[i] == thread[i - 1])
            resumed_ns[i] = resumed_ns[i - 1];
}

/* Counts the messages for each group of ranks and, after those, the collectives. */
void gv_count_records(const struct transfers *given, const int64_t *group_of, int64_t groups, int64_t *counts)
{
    const struct transfers transfers = *given; /* a copy, which the compiler knows that no store changes */
    for (int64_t i = 0; i < transfers.rows; i++)
        if (transfers.key[i] != UNMATCHED)
            counts[transfers.role[i] == GV_ROLE_COLLECTIVE ? groups : group_of[transfers.peer[i]]]++;
}

/* `starts` says where each group's records begin, or is -1 for one that gets none. `entries` may be NULL.
 * `enter_ns` and `resumed_ns` (or NULL) are by call. */
void gv_make_records(const struct transfers *given, const int64_t *enter_ns, const int64_t *resumed_ns,
                     const int64_t *group_of, int64_t *starts, struct record *records, struct entry *entries)
{
    const struct transfers transfers = *given;
    for (int64_t i = 0; i < transfers.rows; i++) {
        const int64_t key = transfers.key[i];
        const bool is_collective = transfers.role[i] == GV_ROLE_COLLECTIVE;
        if (key == UNMATCHED || (is_collective ? !entries : starts[group_of[transfers.peer[i]]] < 0))
            continue;
        const int64_t call = transfers.call[i], post_ns = transfers.post_ns[i];
        int64_t able_ns = resumed_ns && call >= 0 ? most(resumed_ns[call], post_ns) : post_ns;
        if (is_collective) {
            *entries++ = (struct entry){key, post_ns, able_ns, transfers.rank[i], 1, transfers.comm_shape[i] / 2, 0};
            continue;
        }
        /* Many libraries move a message only while its owner is inside MPI, so that moment counts too. */
        if (able_ns == post_ns && call >= 0)
            able_ns = enter_ns[call];
        int64_t row = starts[group_of[transfers.peer[i]]]++;
        records[row] = (struct record){key, post_ns, transfers.rank[i], able_ns - post_ns};
    }
}

/* The slot for a key that is the first member of an element of `size` bytes. The keys of a channel count up, and runs
 * of 16 share a cache line, which makes a large table about as quick as a small one. */
static inline int32_t *slot_in_line(struct slots slots, const void *elements, size_t size, int64_t key)
{
    uint64_t line = ((uint64_t)key >> 6 ^ (uint64_t)key << 63) * 0x9e3779b97f4a7c15 >> 32;
    for (uint64_t at = line << 4 | (key >> 2 & 15);; at += 17) {
        int32_t *slot = &slots.row[at & (slots.rows - 1)];
        if (!*slot || *(const int64_t *)((const char *)elements + (*slot - 1) * size) == key)
            return slot;
    }
}

/* One entry for each collective, with the member that was last able to go on; on a tie, the highest. */
int64_t gv_merge_entries(const struct entry *entries, int64_t rows, struct slots *slots, struct entry *merged)
{
    int64_t count = 0;
    for (const struct entry *entry = entries; entry < entries + rows; entry++) {
        int32_t *slot = slot_in_line(*slots, merged, sizeof *merged, entry->key);
        if (!*slot) {
            merged[count++] = *entry;
            *slot = count;
            continue;
        }
        struct entry *all = &merged[*slot - 1];
        if (entry->able_ns > all->able_ns || (entry->able_ns == all->able_ns && entry->rank > all->rank)) {
            all->able_ns = entry->able_ns;
            all->rank = entry->rank;
        }
        all->post_ns = most(all->post_ns, entry->post_ns);
        all->members = most(all->members, entry->members);
        all->count += entry->count;
    }
    return count;
}

/* Of records with the same key, the last one counts. */
void gv_index_records(const struct record *records, int64_t rows, struct slots *slots)
{
    const struct slots table = *slots;
    for (int64_t row = 0; row < rows; row++)
        *slot_in_line(table, records, sizeof *records, records[row].key) = row + 1;
}

/* A peer without a record came long ago. Marks the messages that were found as `taken`. */
void gv_find_peers(struct peers *given, const struct transfers *transfers, const struct record *messages,
                   const struct slots *message_slots, bool *taken, const struct record *collectives,
                   const struct slots *collective_slots)
{
    static const struct record nobody = {.post_ns = LONG_AGO, .rank = -1};
    const struct peers peers = *given;
    const struct slots of_messages = *message_slots, of_collectives = *collective_slots;
    const int64_t *keys = transfers->key;
    const int8_t *roles = transfers->role;
    for (int64_t i = 0; i < peers.rows; i++) {
        const struct record *found = &nobody;
        int64_t row;
        if (keys[i] != UNMATCHED && roles[i] == GV_ROLE_COLLECTIVE) {
            if ((row = *slot_in_line(of_collectives, collectives, sizeof *found, keys[i])))
                found = &collectives[row - 1];
        } else if (keys[i] != UNMATCHED && (row = *slot_in_line(of_messages, messages, sizeof *found, keys[i] ^ 1))) {
            found = &messages[row - 1];
            taken[row - 1] = true;
        }
        float after_ns = found->progress_ns;
        peers.post_ns[i] = found->post_ns;
        peers.progress_ns[i] = found->post_ns + (after_ns > -0x1p62f && after_ns < 0x1p62f ? (int64_t)after_ns : 0);
        peers.rank[i] = found->rank;
    }
}
