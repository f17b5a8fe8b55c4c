/* The counts that the passes do not hold: transfers and their bytes, polls, and lost calls. */
#pragma once
#include "thin/table.h"

#define GV_NODE_BITS 20

struct gv_total_entry {
    uint64_t key;
    int64_t count, bytes;
};

extern GV_HIDDEN struct gv_entries gv_totals;

GV_INLINE void gv_count(enum gv_total kind, uint32_t source, uint32_t node, int64_t count, int64_t bytes) {
    struct gv_total_entry *entry = gv_entry_get(&gv_totals, sizeof *entry, ((uint64_t)kind << GV_NODE_BITS | source) << GV_NODE_BITS | node);
    if (entry) entry->count += count, entry->bytes += bytes;
}

/* Turns them into rows, and begins anew. */
void gv_flush_totals(int64_t time_ns);
