/* A hash table whose entries are structs of one size that begin with a non-zero uint64_t key. It is inlined, because
 * the writer looks up several entries for each call. Adding or removing an entry moves the others. */
#pragma once
#include <string.h>

#include "core/base.h"

struct gv_entries {
    char *data;
    size_t capacity, count;
};

/* False if memory ran out. */
bool gv_entries_grow(struct gv_entries *table, size_t size);
void gv_entries_clear(struct gv_entries *table);

GV_INLINE size_t gv_entry_home(const struct gv_entries *table, uint64_t key) {
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32 & (table->capacity - 1);
}

/* The entry with this key, or else the empty one where it belongs. The table must have a capacity. */
GV_INLINE uint64_t *gv_entry_place(const struct gv_entries *table, size_t size, uint64_t key) {
    for (size_t index = gv_entry_home(table, key);; index = (index + 1) & (table->capacity - 1)) {
        uint64_t *entry = (uint64_t *)(table->data + index * size);
        if (*entry == key || !*entry) return entry;
    }
}

GV_INLINE void *gv_entry_find(const struct gv_entries *table, size_t size, uint64_t key) {
    uint64_t *entry = table->capacity ? gv_entry_place(table, size, key) : NULL;
    return entry && *entry ? entry : NULL;
}

/* A new entry holds zeros. NULL if memory ran out. */
GV_INLINE void *gv_entry_get(struct gv_entries *table, size_t size, uint64_t key) {
    if (GV_UNLIKELY(3 * table->count >= table->capacity) && !gv_entries_grow(table, size)) return NULL;
    uint64_t *entry = gv_entry_place(table, size, key);
    if (!*entry) *entry = key, table->count++;
    return entry;
}

/* Later entries move up, so that no search stops short at the hole. */
GV_INLINE void gv_entry_remove(struct gv_entries *table, size_t size, void *entry) {
    size_t mask = table->capacity - 1, hole = ((char *)entry - table->data) / size;
    uint64_t key;
    for (size_t index = (hole + 1) & mask; (key = *(uint64_t *)(table->data + index * size)); index = (index + 1) & mask) {
        if (((index - gv_entry_home(table, key)) & mask) < ((index - hole) & mask)) continue;
        memcpy(table->data + hole * size, table->data + index * size, size);
        hole = index;
    }
    memset(table->data + hole * size, 0, size);
    table->count--;
}

#define GV_EACH_ENTRY(type, entry, table) \
    for (type *entry = (type *)(table).data; entry && entry < (type *)(table).data + (table).capacity; entry++) \
        if (entry->key)
