#include "thin/passes.h"

#include "core/fork.h"
#include "thin/sums.h"

#define NODE_MASK ((1 << GV_NODE_BITS) - 1)

#define MOST_EARLY_ROWS 40000 /* about 1 MB */

struct gv_entries gv_edges;
static int64_t early_rows; /* that were written and are not paid for yet */

GV_AFTER_FORK {
    gv_edges = (struct gv_entries){0};
    early_rows = 0;
}

void gv_flush_edge(struct gv_edge *edge) {
    if (!edge || !edge->count) return;
    /* The operations of a device come in no order. */
    int64_t span_ns = gv_most(edge->exit_ns - edge->first_ns, edge->last_ns);
    gv_add_passes(&(struct gv_passes){edge->exit_ns, span_ns, gv_edge_thread(edge), edge->key >> GV_NODE_BITS & NODE_MASK,
                                      edge->key & NODE_MASK, edge->count, edge->gap_ns, edge->duration_ns, edge->off_ns,
                                      edge->last_ns, edge->beat, edge->work, edge->counted, edge->counted_gaps, edge->quick,
                                      edge->quick_calls, edge->call, edge->call - edge->first_call});
    edge->earlier += edge->count;
    edge->count = edge->gap_ns = edge->duration_ns = edge->off_ns = edge->work = edge->counted = edge->counted_gaps = 0;
    edge->quick = edge->quick_calls = 0;
    edge->row_ns = edge->exit_ns;
}

void gv_allow_early_passes(int64_t rows) { early_rows = gv_most(early_rows - rows, 0); }

void gv_flush_early_pass(struct gv_edge *edge) {
    if (gv_edge_thread(edge) || early_rows >= MOST_EARLY_ROWS) return;
    early_rows++;
    gv_flush_edge(edge);
}

void gv_flush_beats(void) {
    GV_EACH_ENTRY(struct gv_edge, edge, gv_edges)
        if (edge->beat) gv_flush_edge(edge);
}

void gv_flush_edges(int64_t forgotten_ns) {
    struct gv_entries kept = {0};
    GV_EACH_ENTRY(struct gv_edge, edge, gv_edges) {
        gv_flush_edge(edge);
        struct gv_edge *copy = edge->exit_ns >= forgotten_ns ? gv_entry_get(&kept, sizeof *copy, edge->key) : NULL;
        if (copy) *copy = *edge;
    }
    gv_entries_clear(&gv_edges);
    gv_edges = kept;
}
