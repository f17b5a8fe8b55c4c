#include "core/map.h"

#include <stdlib.h>

static struct gv_map_entry *place_of(const struct gv_map *map, uint64_t key) {
    for (size_t index = key >> 32;; index++) {
        struct gv_map_entry *entry = &map->entries[index & (map->capacity - 1)];
        if (!entry->value || entry->key == key) return entry;
    }
}

uint64_t gv_map_get(const struct gv_map *map, uint64_t key) { return map->capacity ? place_of(map, key)->value : 0; }

bool gv_map_put(struct gv_map *map, uint64_t key, uint64_t value) {
    if (2 * map->count >= map->capacity) {
        struct gv_map grown = {.capacity = map->capacity ? 2 * map->capacity : 256, .count = map->count};
        if (!(grown.entries = calloc(grown.capacity, sizeof *grown.entries))) return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].value) *place_of(&grown, map->entries[i].key) = map->entries[i];
        free(map->entries);
        *map = grown;
    }
    *place_of(map, key) = (struct gv_map_entry){key, value};
    map->count++;
    return true;
}

void gv_map_clear(struct gv_map *map) {
    free(map->entries);
    *map = (struct gv_map){0};
}
