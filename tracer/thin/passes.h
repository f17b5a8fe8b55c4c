/* Sums the calls by edge. An edge gets a row when it has gathered some time, so the rows that a second brings do not
 * depend on how many edges the program has, and most go to where the time is spent. */
#pragma once
#include "thin/table.h"
#include "thin/totals.h"

#define GV_DEVICE_THREAD -1
#define GV_BEAT_NS 50000000      /* a beat's rows lie at least this far apart */
#define GV_ROW_SPACING_NS 100000000 /* and any other edge's this far */
#define GV_MAIN_SHARE_NS 50000000   /* how much time an edge of the main thread gathers for a row ... */
#define GV_OTHER_SHARE_NS 200000000 /* ... one of the device, and one of the other threads, times their number */

#define GV_EXACT_PASSES 32 /* a rare edge's first passes get a row each: its rhythm tells a step from regular output */

/* When a place was last passed, and the usual time between its last few passes. */
struct gv_rhythm {
    int64_t exit_ns, usual_ns;
};

struct gv_edge {
    uint64_t key;
    int64_t count, gap_ns, duration_ns, off_ns, work;
    int64_t first_ns, exit_ns, last_ns, row_ns;
    int64_t counted, counted_gaps;
    int64_t quick, quick_calls;
    int64_t first_call, call;
    struct gv_rhythm rhythm;
    int64_t earlier;  /* the passes that have their rows */
    int64_t marks[4]; /* for beats.c: the passes before its horizons */
    int32_t beat_calls; /* for beats.c: how long it has been a beat */
    bool beat, polls;
};

extern GV_HIDDEN struct gv_entries gv_edges;

GV_INLINE uint64_t gv_edge_key(int32_t thread, uint32_t previous, uint32_t node) {
    return ((uint64_t)(thread + 1) << GV_NODE_BITS | previous) << GV_NODE_BITS | node;
}

GV_INLINE int32_t gv_edge_thread(const struct gv_edge *edge) { return (int32_t)(edge->key >> 2 * GV_NODE_BITS) - 1; }

GV_INLINE int64_t gv_all_passes(const struct gv_edge *edge) { return edge->earlier + edge->count; }

void gv_flush_edge(struct gv_edge *edge);

/* The pass ends at `exit_ns`. The caller may add to the edge, and then calls gv_end_pass. NULL if memory ran out. */
GV_INLINE struct gv_edge *gv_begin_pass(uint64_t key, int64_t gap_ns, int64_t duration_ns, int64_t exit_ns) {
    struct gv_edge *edge = gv_entry_get(&gv_edges, sizeof *edge, key);
    if (GV_UNLIKELY(!edge)) return NULL;
    /* A long pass gets a row of its own, or its time would be spread over those before it. */
    if (GV_UNLIKELY(gap_ns + duration_ns >= 2 * GV_ROW_SPACING_NS)) gv_flush_edge(edge);
    if (GV_UNLIKELY(!edge->count++)) edge->first_ns = exit_ns - duration_ns - gap_ns;
    edge->gap_ns += gap_ns;
    edge->duration_ns += duration_ns;
    edge->exit_ns = exit_ns;
    edge->last_ns = duration_ns;
    return edge;
}

/* Notes a pass, and returns whether it came in a third of the usual time. */
GV_INLINE bool gv_is_quick(struct gv_rhythm *rhythm, int64_t exit_ns) {
    int64_t since_ns = rhythm->exit_ns ? exit_ns - rhythm->exit_ns : 0, usual_ns = rhythm->usual_ns;
    *rhythm = (struct gv_rhythm){exit_ns, (usual_ns + since_ns) / 2};
    return 3 * since_ns < usual_ns;
}

/* Gives the pass a row of its own, as long as the budget for those lasts. */
void gv_flush_early_pass(struct gv_edge *edge);
/* Adds to that budget. */
void gv_allow_early_passes(int64_t rows);

GV_INLINE void gv_end_pass(struct gv_edge *edge, int64_t share_ns) {
    int64_t since_ns = edge->exit_ns - edge->row_ns;
    if (since_ns < GV_BEAT_NS) return;
    if (edge->beat || (since_ns >= GV_ROW_SPACING_NS && edge->gap_ns + edge->duration_ns >= share_ns)) gv_flush_edge(edge);
    else if (GV_UNLIKELY(gv_all_passes(edge) <= GV_EXACT_PASSES)) gv_flush_early_pass(edge);
}

/* Ends the beats' rows, so that a pause which is under way falls between two rows and not within one. */
void gv_flush_beats(void);
/* Gives every edge its row, and forgets those that have not been passed since `forgotten_ns`. */
void gv_flush_edges(int64_t forgotten_ns);
