/* A hash table from handles to pointers. A zeroed one is empty; the caller holds the tables' lock. */
#pragma once
#include <stddef.h>

#include "library.h"

#pragma GCC visibility push(hidden)

struct handles {
    struct slot {
        word key;
        void *value; /* NULL in a free slot */
    } *slots;
    size_t mask, count;
};

static inline size_t handle_hash(word key) { return key * 0x9e3779b97f4a7c15u >> 32; }

/* The key's slot, or the free one where it would go. */
static inline struct slot *handles_slot(const struct handles *table, word key) {
    size_t index = handle_hash(key) & table->mask;
    while (table->slots[index].value && table->slots[index].key != key) index = (index + 1) & table->mask;
    return &table->slots[index];
}

static inline void *handles_get(const struct handles *table, word key) {
    return table->count ? handles_slot(table, key)->value : NULL;
}

/* False if memory ran out. Replacing a key's value always succeeds. */
bool handles_put(struct handles *table, word key, void *value);
void handles_remove(struct handles *table, word key);
/* Like malloc, but warns of what a failure costs, and keeps errno. */
void *tables_allocate(size_t bytes);

#pragma GCC visibility pop
