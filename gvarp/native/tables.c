/* Grouping and looking up rows, in linear time. */
#include "common.h"

static inline bool is_full(struct slots slots, int64_t keys) { return 2 * keys >= slots.rows; }

/* From the slot `at` on, the one that holds the key's row in `keys`, plus 1, or else the empty one where that belongs. */
static inline int32_t *slot_from(struct slots slots, const int64_t *keys, int64_t key, uint64_t at)
{
    for (;; at++) {
        int32_t *slot = &slots.row[at & (slots.rows - 1)];
        if (!*slot || keys[*slot - 1] == key)
            return slot;
    }
}

static inline int32_t *slot_of(struct slots slots, const int64_t *keys, int64_t key)
{
    return slot_from(slots, keys, key, ((uint64_t)key ^ (uint64_t)key >> 32) * 0x9e3779b97f4a7c15 >> 32);
}

static int32_t *slot_in(struct keyed *table, int64_t key)
{
    const struct slots slots = {GV_SLOTS_PER_ROW * table->room, table->slots};
    return slot_from(slots, table->keys, key, first_slot(finder_for(table), key));
}

int64_t search_key(struct keyed *table, int64_t key)
{
    int32_t *slot = slot_in(table, key);
    if (!*slot) {
        if (table->count == table->room)
            return -1;
        table->keys[table->count] = key;
        *slot = ++table->count;
    }
    return *slot - 1;
}

/* Fills the empty slots of a table that has grown. */
void gv_index_keys(struct keyed *table)
{
    for (int64_t row = 0; row < table->count; row++)
        *slot_in(table, table->keys[row]) = row + 1;
}

/* Returns how many groups there are, or -1 if the slots are too few. */
int64_t gv_group(const int64_t *keys, int64_t rows, struct slots *slots, int64_t *codes, int64_t *uniques)
{
    const struct slots table = *slots;
    int64_t groups = 0;
    for (int64_t i = 0; i < rows; i++) {
        int32_t *slot = slot_of(table, uniques, keys[i]);
        if (!*slot) {
            if (is_full(table, groups))
                return -1;
            uniques[groups++] = keys[i];
            *slot = groups;
        }
        codes[i] = *slot - 1;
    }
    return groups;
}

/* Closes the holes that the `dropped` rows, which rise, leave in a column of `width` bytes a row. */
void gv_drop_rows(char *column, int64_t width, int64_t rows, const int64_t *dropped, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t first = dropped[i] + 1, end = i + 1 < count ? dropped[i + 1] : rows;
        memmove(column + (first - i - 1) * width, column + first * width, (end - first) * width);
    }
}

void gv_lookup(const int64_t *keys, int64_t rows, struct slots *slots, const int64_t *wanted, int64_t count,
               int64_t *found)
{
    const struct slots table = *slots;
    for (int64_t i = rows; i > 0; i--) /* backwards, so that the first of equal keys stays */
        *slot_of(table, keys, keys[i - 1]) = i;
    for (int64_t i = 0; i < count; i++)
        found[i] = *slot_of(table, keys, wanted[i]) - 1;
}
