/* The edges of one loop are passed equally often, so one of them tells the times of all. The step is usually the loop
 * with the most edges. Loops are looked for in the last few seconds, for long steps, and in the last second, for a phase
 * that has just begun. */
#include "thin/beats.h"

#include <stdlib.h>

#include "core/fork.h"

#define LONG_HORIZON 16 /* calls of gv_choose_beats; the passes are counted over one to two of these */
#define LONG_BEATS 8
#define QUICK_BEATS 2 /* of the beats, so many may be passed more than QUICK_PASSES times between two calls */
#define QUICK_PASSES 10
#define NEAR 1.8 /* loops whose counts differ by less share a beat, so the slower beats together bring few rows */
#define VETERANS 2 /* the oldest beats stay while they are passed, as the step must when a slowdown brings loops of its own */

/* Places in an edge's marks. The older mark of a horizon follows the newer one. */
enum { SHORT = 0, LONG = 2 };

struct candidate {
    struct gv_edge *edge;
    int64_t passes;
    bool was_beat, was_first, near_beat;
};

struct loop {
    struct candidate *beat;
    int64_t weight;
    bool has_beat;
};

static struct {
    int64_t calls;
    uint64_t first; /* the key of the edge that was returned last */
} self;

GV_AFTER_FORK { self = (__typeof__(self)){0}; }

static int by_passes(const void *one, const void *other) {
    const struct candidate *a = one, *b = other;
    return a->passes != b->passes ? (a->passes > b->passes) - (a->passes < b->passes) : (a->edge->key > b->edge->key) - (a->edge->key < b->edge->key);
}

static bool is_quick(const struct gv_edge *edge) { return gv_all_passes(edge) - edge->marks[SHORT] > QUICK_PASSES; }

/* Orders the candidates by their passes within the horizon, and returns how many were passed less than twice. */
static size_t sort_by_passes(struct candidate *candidates, size_t count, int horizon) {
    for (size_t i = 0; i < count; i++) candidates[i].passes = gv_all_passes(candidates[i].edge) - candidates[i].edge->marks[horizon + 1];
    qsort(candidates, count, sizeof *candidates, by_passes);
    size_t rare = 0;
    while (rare < count && candidates[rare].passes < 2) rare++;
    return rare;
}

/* Of the loops that `wanted` accepts. A beat stays while it is about as good as another. */
static struct loop heaviest_loop(struct candidate *candidate, struct candidate *end, bool (*wanted)(struct loop)) {
    struct loop best = {0};
    while (candidate < end) {
        struct loop loop = {.beat = candidate};
        /* The horizon cuts a round of the loop, so its edges differ by one pass. */
        for (int64_t most = candidate->passes + 1; candidate < end && candidate->passes <= most; candidate++) {
            loop.weight++;
            loop.has_beat |= candidate->edge->beat || candidate->near_beat;
            if (candidate->was_beat && !loop.beat->was_first) loop.beat = candidate;
        }
        loop.weight *= 2 + loop.beat->was_beat + loop.beat->was_first;
        if (wanted(loop) && loop.weight > best.weight) best = loop;
    }
    return best;
}

static bool any(struct loop loop) { return loop.beat; }

static bool without_beat(struct loop loop) { return !loop.has_beat; }

static bool slow_without_beat(struct loop loop) { return !loop.has_beat && !is_quick(loop.beat->edge); }

static void keep_veterans(struct candidate *candidates, struct candidate *end) {
    for (int kept = 0; kept < VETERANS; kept++) {
        struct candidate *oldest = NULL;
        for (struct candidate *each = candidates; each < end; each++)
            if (each->was_beat && (!oldest || each->edge->beat_calls > oldest->edge->beat_calls)) oldest = each;
        if (!oldest) return;
        oldest->edge->beat = true;
        oldest->was_beat = false;
    }
}

const struct gv_edge *gv_choose_beats(void) {
    struct candidate *candidates = malloc((gv_edges.count + 1) * sizeof *candidates);
    if (!candidates) return NULL;
    size_t count = 0;
    GV_EACH_ENTRY(struct gv_edge, edge, gv_edges) {
        if (gv_edge_thread(edge) || edge->polls) continue;
        candidates[count++] = (struct candidate){edge, 0, edge->beat, edge->key == self.first, false};
        edge->beat = false;
    }
    struct gv_edge *first = NULL;
    size_t rare = sort_by_passes(candidates, count, LONG);
    for (int chosen = 0, quick = 0; chosen < LONG_BEATS; chosen++) {
        struct loop loop = heaviest_loop(candidates + rare, candidates + count, quick < QUICK_BEATS ? without_beat : slow_without_beat);
        if (!loop.beat) break;
        loop.beat->edge->beat = true;
        quick += is_quick(loop.beat->edge);
        if (!first) first = loop.beat->edge;
        for (size_t i = rare; i < count; i++)
            candidates[i].near_beat |= candidates[i].passes < NEAR * loop.beat->passes && loop.beat->passes < NEAR * candidates[i].passes;
    }
    for (size_t i = rare; i < count; i++) candidates[i].near_beat = false;
    keep_veterans(candidates + rare, candidates + count);
    rare = sort_by_passes(candidates, count, SHORT);
    struct loop newest = heaviest_loop(candidates + rare, candidates + count, any);
    if (newest.beat && !newest.has_beat) newest.beat->edge->beat = true;
    /* The program's start is soon forgotten: the long horizon begins short, and doubles. */
    self.calls++;
    bool moves = self.calls < LONG_HORIZON ? !(self.calls & (self.calls - 1)) : !(self.calls % LONG_HORIZON);
    for (size_t i = 0; i < count; i++) {
        int64_t *marks = candidates[i].edge->marks, passes = gv_all_passes(candidates[i].edge);
        /* One that has just not been passed gives way to those that have. */
        struct gv_edge *edge = candidates[i].edge;
        edge->beat_calls = edge->beat ? edge->beat_calls + (passes > marks[SHORT] ? 1 : -edge->beat_calls / 2) : 0;
        marks[SHORT + 1] = marks[SHORT], marks[SHORT] = passes;
        if (moves) marks[LONG + 1] = marks[LONG], marks[LONG] = passes;
    }
    free(candidates);
    self.first = first ? first->key : 0;
    return first;
}
