#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "format.h"
#include "routines.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoder reads the trace's numbers as they are");

/* For loops that gain from wider vectors than every x86 has. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define VECTORS
#endif

#define UNMATCHED 0
#define LONG_AGO (INT64_MIN / 2)
#define NUMBER_BITS 40 /* an operation's id is its thread above its number */

/* A column of a decoded payload, by its name in the format. */
#define COLUMN(payload, table, row_type, name) \
    ((payload)->values + (payload)->first[table] + offsetof(struct row_type, name) / 8 * (payload)->rows[table])
#define CALLS(payload, name) COLUMN(payload, GV_TABLE_CALLS, gv_calls, name)
#define OPERATIONS(payload, name) COLUMN(payload, GV_TABLE_OPERATIONS, gv_operations, name)
#define SAMPLES(payload, name) COLUMN(payload, GV_TABLE_SAMPLES, gv_samples, name)
#define COUNTERS(payload, name) COLUMN(payload, GV_TABLE_COUNTERS, gv_counters, name)

/* coded.c. False if the bytes do not hold these columns. */
bool decode_coded(int64_t *values, int64_t stride, int64_t columns, int64_t rows, const char *data, int64_t bytes);

/* A place between two calls of a chunk: the rows before it, and when the last of those calls returned. */
struct mark {
    int64_t call, operation, time_ns;
};

#define PASSED_OVER 0 /* in place of an operation's role */
#define LEFT_OUT -1   /* in place of a call's row, or a sample's boundary */

/* outward.c. Marks what the block does not need between two marks: in the payload, and for the calls in `row_of`. */
void choose_outward(const struct block *block, int64_t rank, const struct gv_payload *payload, struct mark from,
                    struct mark to, int64_t *row_of);

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

static inline bool is_full(struct slots slots, int64_t keys) { return 2 * keys >= slots.rows; }

/* The slot that holds the key's row in `keys`, plus 1, or else the empty one where that belongs. */
static inline int32_t *slot_of(struct slots slots, const int64_t *keys, int64_t key)
{
    uint64_t mixed = ((uint64_t)key ^ (uint64_t)key >> 32) * 0x9e3779b97f4a7c15;
    for (uint64_t at = mixed >> 32;; at++) {
        int32_t *slot = &slots.row[at & (slots.rows - 1)];
        if (!*slot || keys[*slot - 1] == key)
            return slot;
    }
}

/* The key's row, which is added if the key is new; -1 if there is no room for that. */
static inline int64_t row_of_key(struct keyed *table, int64_t key)
{
    int32_t *slot = slot_of((struct slots){GV_SLOTS_PER_ROW * table->room, table->slots}, table->keys, key);
    if (__builtin_expect(!*slot, 0)) {
        if (table->count == table->room)
            return -1;
        table->keys[table->count] = key;
        *slot = ++table->count;
    }
    return *slot - 1;
}

/* The call `call` ends a request, with an operation of this role. */
static inline void end_transfer(const struct transfers *transfers, int64_t row, int64_t call, int64_t role,
                                int64_t peer, int64_t tag, int64_t bytes)
{
    transfers->call[row] = call;
    transfers->completed[row] = role == GV_ROLE_COMPLETE;
    if (role == GV_ROLE_COMPLETE && transfers->role[row] == GV_ROLE_RECEIVE) {
        transfers->peer[row] = peer;
        transfers->tag[row] = tag;
        transfers->bytes[row] = bytes;
    } else if (role == GV_ROLE_CANCELLED) {
        transfers->role[row] = GV_ROLE_OTHER;
        transfers->bytes[row] = 0;
    }
}
