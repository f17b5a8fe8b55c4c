/* From 64-bit hashes to non-zero numbers. The caller locks. */
#pragma once
#include "core/base.h"

struct gv_map {
    struct gv_map_entry {
        uint64_t key, value;
    } *entries;
    size_t capacity, count;
};

/* 0 if the key is absent. */
uint64_t gv_map_get(const struct gv_map *map, uint64_t key);
/* The key must be absent. False if memory ran out. */
bool gv_map_put(struct gv_map *map, uint64_t key, uint64_t value);
void gv_map_clear(struct gv_map *map);
