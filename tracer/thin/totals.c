#include "thin/totals.h"

#include "core/fork.h"
#include "thin/sums.h"

#define NODE_MASK ((1 << GV_NODE_BITS) - 1)

struct gv_entries gv_totals;

GV_AFTER_FORK { gv_totals = (struct gv_entries){0}; }

void gv_flush_totals(int64_t time_ns) {
    GV_EACH_ENTRY(struct gv_total_entry, entry, gv_totals) {
        if (!entry->count && !entry->bytes) continue;
        gv_add_total(&(struct gv_totals){.time_ns = time_ns, .kind = entry->key >> 2 * GV_NODE_BITS, .count = entry->count,
                                         .source = entry->key >> GV_NODE_BITS & NODE_MASK, .node = entry->key & NODE_MASK,
                                         .bytes = entry->bytes});
    }
    gv_entries_clear(&gv_totals);
}
