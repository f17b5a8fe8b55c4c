#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "format.h"
#include "routines.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoder reads the trace's numbers as they are");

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
    int32_t *slot = slot_of((struct slots){2 * table->room, table->slots}, table->keys, key);
    if (__builtin_expect(!*slot, 0)) {
        if (table->count == table->room)
            return -1;
        table->keys[table->count] = key;
        *slot = ++table->count;
    }
    return *slot - 1;
}

/* What to add to a time of this rank. It goes straight from knot to knot, and drifts on beyond them. */
static inline int64_t correction_at(const struct clocks *clocks, double per_step, int64_t rank, int64_t time_ns)
{
    int64_t clock = clocks->clock_of[rank];
    if (!clock)
        return 0;
    double place = (time_ns - clocks->first_ns[clock]) * per_step, last = clocks->knots - 1.000001;
    double inside = place > 0 ? (place < last ? place : last) : 0;
    int64_t knot = inside;
    const double *value = clocks->values_ns + clock * clocks->knots + knot;
    double shift_ns = value[0] + (value[1] - value[0]) * (inside - knot);
    if (inside != place)
        shift_ns += clocks->drift[clock] * (place - inside) * clocks->step_ns;
    return shift_ns > -0x1p62 && shift_ns < 0x1p62 ? (int64_t)shift_ns : 0;
}
