/* Call paths that a thread has unwound before. If the stack pointer is the same, and each return address and saved
 * frame pointer still lies where it lay, the path is the same: a few loads tell that, where unwinding takes 100 ns. */
#pragma once
#include "core/base.h"

#define GV_PATH_SET_BITS 7
#define GV_PATH_WAYS 4 /* callers with equally large frames reach a site with the same stack pointer */
#define GV_PATH_MARKS 32

struct gv_mark {
    void *const *slot, *value;
};

struct gv_path {
    uint64_t key;
    uint32_t node, count;
    struct gv_mark marks[GV_PATH_MARKS];
};

struct gv_paths {
    uint32_t misses;
    struct gv_path sets[1 << GV_PATH_SET_BITS][GV_PATH_WAYS];
};

/* The node, or 0. `key` covers the site and the stack pointer. A slot is read only once those before it have
 * matched, so it lies on the live stack. */
__attribute__((no_sanitize("address", "thread"))) static inline uint32_t gv_known_path(const struct gv_paths *paths,
                                                                                       uint64_t key) {
    const struct gv_path *set = paths->sets[key >> (64 - GV_PATH_SET_BITS)];
    for (const struct gv_path *path = set; path < set + GV_PATH_WAYS; path++) {
        if (path->key != key) continue;
        uint32_t same = 0;
        while (same < path->count && *path->marks[same].slot == path->marks[same].value) same++;
        if (same == path->count) return path->node;
    }
    return 0;
}

/* `frames` are the current stack's, as the unwinder gave them; those up to `return_address` are the tracer's. */
void gv_learn_path(struct gv_paths *paths, uint64_t key, uint32_t node, void *const *frames, int count,
                   void *return_address);
/* Before the first gv_learn_path, and under no lock. */
void gv_load_path_finder(void);
