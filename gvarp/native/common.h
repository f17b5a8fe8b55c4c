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

#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))

/* What it takes to look a key up. A loop keeps this in registers, whereas any of its stores might change the table itself. */
struct finder {
    struct keyed *table;
    const int32_t *slots;
    const int64_t *keys;
    int shift; /* leaves as many bits of a hash as the slots need */
};

static inline struct finder finder_for(struct keyed *table)
{
    return (struct finder){table, table->slots, table->keys, __builtin_clzll(GV_SLOTS_PER_ROW * table->room) + 1};
}

static inline uint64_t first_slot(struct finder finder, int64_t key) { return key * 0x9e3779b97f4a7c15 >> finder.shift; }

/* tables.c. Like row_of_key, for any key. */
__attribute__((visibility("hidden"))) int64_t search_key(struct keyed *table, int64_t key);

/* The key's row, which is added if the key is new; -1 if there is no room for that. */
INLINE int64_t row_of_key(struct finder finder, int64_t key)
{
    const int64_t row = finder.slots[first_slot(finder, key)] - INT64_C(1);
    return RARELY(row < 0 || finder.keys[row] != key) ? search_key(finder.table, key) : row;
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
