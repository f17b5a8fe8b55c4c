/* Counts the passes through each place of a thread, and picks those that are kept. scores/passes.py explains. */
#include "common.h"

/* The values of a place's row. */
struct place {
    int64_t ordinal, time_ns, since_ns, earlier_since_ns;
    int64_t row; /* of its last pass, plus 1, if that is not among the kept ones yet */
    int64_t due; /* the next pass that may be kept, counted from 0 */
};

static inline void keep(struct kept_passes *kept, int64_t key, struct place *place)
{
    int64_t at = kept->rows++;
    kept->place[at] = key;
    kept->ordinal[at] = place->ordinal;
    kept->time_ns[at] = place->time_ns;
    kept->since_ns[at] = place->since_ns;
    kept->earlier_since_ns[at] = place->earlier_since_ns;
    kept->row[at] = place->row - 1;
    place->row = 0;
}

/* One in two to the power of this many passes is kept, once `last` have gone before. */
static inline int shift_at(int64_t last, int64_t most_kept)
{
    return 63 - __builtin_clzll((uint64_t)last >> __builtin_ctzll(most_kept) << 1 | 1);
}

INLINE int64_t note_passes(struct keyed *places, const int64_t *previous, const int64_t *node, const int64_t *time_ns,
                           const int64_t *counts, int64_t rows, int64_t most_kept, struct kept_passes *kept, int64_t from)
{
    const struct finder finder = finder_for(places);
    struct place *all = (struct place *)places->values;
    for (int64_t i = from; i < rows; i++) {
        const int64_t key = previous ? (previous[i] + 1) << GV_PLACE_NODE_BITS | node[i] : node[i];
        const int64_t row = row_of_key(finder, key);
        if (row < 0)
            return i;
        struct place *place = &all[row];
        const int64_t before = place->ordinal, last = before + (counts ? counts[i] : 1) - 1, now_ns = time_ns[i];
        place->earlier_since_ns = place->since_ns;
        place->since_ns = now_ns - place->time_ns;
        place->time_ns = now_ns, place->ordinal = last + 1, place->row = i + 1;
        if (RARELY(last >= place->due)) {
            const int shift = shift_at(last, most_kept);
            place->since_ns *= before != 0;
            place->due = ((last >> shift) + 1) << shift;
            if (last >> shift != (before - 1) >> shift)
                keep(kept, key, place);
        }
    }
    for (int64_t row = 0; row < places->count; row++)
        if (all[row].row)
            keep(kept, places->keys[row], &all[row]);
    return -1;
}

/* A place is the node, or with `previous` the edge. Without `counts`, each row is one pass. `kept` comes empty, has
 * room for all rows, and also gets each place's last pass. */
int64_t gv_note_passes(struct keyed *places, const int64_t *previous, const int64_t *node, const int64_t *time_ns,
                       const int64_t *counts, int64_t rows, int64_t most_kept, struct kept_passes *kept, int64_t from)
{
    if (counts)
        return note_passes(places, previous, node, time_ns, counts, rows, most_kept, kept, from);
    return previous ? note_passes(places, previous, node, time_ns, NULL, rows, most_kept, kept, from)
                    : note_passes(places, NULL, node, time_ns, NULL, rows, most_kept, kept, from);
}
