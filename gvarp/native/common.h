#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "format.h"
#include "routines.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoder reads the trace's numbers as they are");

#define UNMATCHED 0
#define NUMBER_BITS 40 /* an operation's id is its thread above its number */

/* A column of a decoded payload, by its name in the format. */
#define COLUMN(payload, table, row_type, name) \
    ((payload)->values + (payload)->first[table] + offsetof(struct row_type, name) / 8 * (payload)->rows[table])
#define CALLS(payload, name) COLUMN(payload, GV_TABLE_CALLS, gv_calls, name)
#define OPERATIONS(payload, name) COLUMN(payload, GV_TABLE_OPERATIONS, gv_operations, name)
#define SAMPLES(payload, name) COLUMN(payload, GV_TABLE_SAMPLES, gv_samples, name)
#define COUNTERS(payload, name) COLUMN(payload, GV_TABLE_COUNTERS, gv_counters, name)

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
