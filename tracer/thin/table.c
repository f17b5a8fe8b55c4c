#include "thin/table.h"

#include <stdlib.h>

#include "core/record.h"

bool gv_entries_grow(struct gv_entries *table, size_t size) {
    struct gv_entries grown = {.capacity = table->capacity ? 2 * table->capacity : 64, .count = table->count};
    if (!(grown.data = calloc(grown.capacity, size))) {
        gv_warn("memory ran out, so some calls are not counted. Give the job more memory, or raise ulimit -v.");
        return false;
    }
    for (size_t i = 0; i < table->capacity; i++) {
        const uint64_t *entry = (uint64_t *)(table->data + i * size);
        if (*entry) memcpy(gv_entry_place(&grown, size, *entry), entry, size);
    }
    free(table->data);
    *table = grown;
    return true;
}

void gv_entries_clear(struct gv_entries *table) {
    free(table->data);
    *table = (struct gv_entries){0};
}
