#include "thin/table.h"

#include <stdlib.h>
#include <string.h>

#include "core/record.h"

#define FIRST_BITS 7

/* The entry with this key, or else the empty one where it belongs. */
static uint64_t *place_of(const struct gv_entries *table, size_t size, uint64_t key) {
    for (size_t index = gv_entry_home(table, key);; index = (index + 1) & (table->capacity - 1)) {
        uint64_t *entry = (uint64_t *)(table->data + index * size);
        if (*entry == key || !*entry) return entry;
    }
}

static bool grow(struct gv_entries *table, size_t size) {
    struct gv_entries grown = {.count = table->count, .shift = table->data ? table->shift - 1 : 64 - FIRST_BITS};
    grown.capacity = (size_t)1 << (64 - grown.shift);
    if (!(grown.data = calloc(grown.capacity, size))) {
        gv_warn("memory ran out, so some calls are not counted. Give the job more memory, or raise ulimit -v.");
        return false;
    }
    for (size_t i = 0; i < table->capacity; i++) {
        const uint64_t *entry = (uint64_t *)(table->data + i * size);
        if (*entry) memcpy(place_of(&grown, size, *entry), entry, size);
    }
    free(table->data);
    *table = grown;
    return true;
}

void *gv_entry_find(const struct gv_entries *table, size_t size, uint64_t key) {
    uint64_t *entry = table->data ? place_of(table, size, key) : NULL;
    return entry && *entry ? entry : NULL;
}

void *gv_entry_find_or_add(struct gv_entries *table, size_t size, uint64_t key) {
    uint64_t *entry = gv_entry_find(table, size, key);
    if (entry) return entry;
    if (2 * table->count >= table->capacity && !grow(table, size)) return NULL;
    *(entry = place_of(table, size, key)) = key;
    table->count++;
    return entry;
}

/* Later entries move up, so that no search stops short at the hole. */
void gv_entry_remove(struct gv_entries *table, size_t size, void *entry) {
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

void gv_entries_clear(struct gv_entries *table) {
    free(table->data);
    *table = (struct gv_entries){0};
}
