/* Counts the passes through each place of a thread, and picks those that are kept. scores/passes.py explains. */
#include "common.h"

/* The values of a place's row. */
struct place {
    int64_t ordinal, time_ns, since_ns, earlier_since_ns;
    int64_t row; /* of its last pass, plus 1, if that is not among the kept ones yet */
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

/* A place is the node, or with `previous` the edge. Without `counts`, each row is one pass. `kept` comes empty, has
 * room for all rows, and also gets each place's last pass. */
int64_t gv_note_passes(struct keyed *places, const int64_t *previous, const int64_t *node, const int64_t *time_ns,
                       const int64_t *counts, int64_t rows, int64_t most_kept, struct kept_passes *kept, int64_t from)
{
    struct place *all = (struct place *)places->values;
    const int kept_bits = __builtin_ctzll(most_kept);
    for (int64_t i = from; i < rows; i++) {
        const int64_t key = previous ? (previous[i] + 1) << GV_PLACE_NODE_BITS | node[i] : node[i], row = row_of_key(places, key);
        if (row < 0)
            return i;
        struct place *place = &all[row];
        const int64_t before = place->ordinal, last = before + (counts ? counts[i] : 1) - 1;
        *place = (struct place){last + 1, time_ns[i], before ? time_ns[i] - place->time_ns : 0, place->since_ns, i + 1};
        const int shift = 63 - __builtin_clzll((uint64_t)last >> kept_bits << 1 | 1);
        if (last >> shift != (before - 1) >> shift)
            keep(kept, key, place);
    }
    for (int64_t row = 0; row < places->count; row++)
        if (all[row].row)
            keep(kept, places->keys[row], &all[row]);
    return -1;
}
