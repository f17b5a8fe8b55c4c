/* A hash table from handles to pointers. A zeroed one is empty; the caller holds the tables' lock. */
#pragma once
#include <stddef.h>

#include "core/base.h"
#include "library.h"

#pragma GCC visibility push(hidden)

#define SLOTS_PER_KEY 4 /* sparse, so that a look-up rarely takes a second probe */

struct handles {
    struct slot {
        word key;
        void *value; /* NULL in a free slot */
    } *slots;
    size_t mask, count;
};

static inline size_t handle_hash(word key) { return key * 0x9e3779b97f4a7c15u >> 32; }

/* The key's slot, or the free one where it would go. */
GV_INLINE struct slot *handles_slot(const struct handles *table, word key) {
    size_t index = handle_hash(key) & table->mask;
    while (table->slots[index].value && table->slots[index].key != key) index = (index + 1) & table->mask;
    return &table->slots[index];
}

static inline void *handles_get(const struct handles *table, word key) {
    return table->count ? handles_slot(table, key)->value : NULL;
}

bool handles_grow(struct handles *table);

/* False if memory ran out. Replacing a key's value always succeeds. */
static inline bool handles_put(struct handles *table, word key, void *value) {
    if (table->count * SLOTS_PER_KEY >= table->mask && !handles_get(table, key) && !handles_grow(table)) return false;
    struct slot *slot = handles_slot(table, key);
    table->count += !slot->value;
    *slot = (struct slot){key, value};
    return true;
}

/* Frees a slot that is in use. Later keys move up into the hole, so that no tombstones pile up. */
GV_INLINE void handles_vacate(struct handles *table, struct slot *slot) {
    size_t hole = (size_t)(slot - table->slots);
    for (size_t i = (hole + 1) & table->mask; table->slots[i].value; i = (i + 1) & table->mask) {
        if (((i - handle_hash(table->slots[i].key)) & table->mask) < ((i - hole) & table->mask)) continue;
        table->slots[hole] = table->slots[i];
        hole = i;
    }
    table->slots[hole].value = NULL;
    table->count--;
}

static inline void handles_remove(struct handles *table, word key) {
    struct slot *slot = table->count ? handles_slot(table, key) : NULL;
    if (slot && slot->value) handles_vacate(table, slot);
}

/* Like malloc, but warns of what a failure costs, and keeps errno. */
void *tables_allocate(size_t bytes);

#pragma GCC visibility pop
