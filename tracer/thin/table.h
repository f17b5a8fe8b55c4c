/* A hash table whose entries are structs of one size that begin with a non-zero uint64_t key. The usual case is
 * inlined, because the writer looks up several entries for each call. Adding or removing an entry moves the others. */
#pragma once
#include "core/base.h"

struct gv_entries {
    char *data;
    size_t capacity, count;
    int shift; /* leaves as many bits of a hash as the capacity needs */
};

GV_INLINE size_t gv_entry_home(const struct gv_entries *table, uint64_t key) { return key * 0x9e3779b97f4a7c15 >> table->shift; }

/* NULL if the key is absent. */
void *gv_entry_find(const struct gv_entries *table, size_t size, uint64_t key);
void *gv_entry_find_or_add(struct gv_entries *table, size_t size, uint64_t key);
void gv_entry_remove(struct gv_entries *table, size_t size, void *entry);
void gv_entries_clear(struct gv_entries *table);

/* The entry, if it lies where its search begins, as most do; else NULL. */
GV_INLINE void *gv_entry_at_home(const struct gv_entries *table, size_t size, uint64_t key) {
    if (GV_UNLIKELY(!table->data)) return NULL;
    uint64_t *entry = (uint64_t *)(table->data + gv_entry_home(table, key) * size);
    return GV_UNLIKELY(*entry != key) ? NULL : entry;
}

/* A new entry holds zeros. NULL if memory ran out. */
GV_INLINE void *gv_entry_get(struct gv_entries *table, size_t size, uint64_t key) {
    void *entry = gv_entry_at_home(table, size, key);
    return GV_UNLIKELY(!entry) ? gv_entry_find_or_add(table, size, key) : entry;
}

#define GV_EACH_ENTRY(type, entry, table) \
    for (type *entry = (type *)(table).data; entry && entry < (type *)(table).data + (table).capacity; entry++) \
        if (entry->key)
