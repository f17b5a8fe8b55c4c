/* A thread's own memory of which node a call is, so that a known site takes no lock. */
#pragma once
#include "core/base.h"
#include "core/nodes.h"
#include "core/paths.h"
#include "core/unwind.h"
#include "python/hooks.h"

#define GV_SITE_CACHE_BITS 11

struct gv_site_cache {
    struct gv_site by_address[1 << GV_SITE_CACHE_BITS], by_stack[1 << GV_SITE_CACHE_BITS];
    void *frames[GV_MAX_FRAMES];
    struct gv_paths paths;
};

/* Three products side by side: nested hashes would hold up every call for twice as long. */
GV_INLINE uint64_t gv_site_key(const struct gv_function *function, const char *region, void *return_address) {
    return (uintptr_t)function * 0x9e3779b97f4a7c15 + (uintptr_t)region * 0xd6e8feb86659fd93 +
           (uintptr_t)return_address * 0xa0761d6478bd642f;
}

/* The node, if the return address alone is known to settle it; else 0. */
GV_INLINE uint32_t gv_settled_node(const struct gv_site_cache *cache, uint64_t key) {
    const struct gv_site *site = &cache->by_address[key >> (64 - GV_SITE_CACHE_BITS)];
    return GV_UNLIKELY(site->key != key || GV_LOAD(gv_python_found, acquire)) ? 0 : site->node;
}

/* Inlined, because every frame of our own is one more to unwind. */
GV_INLINE uint32_t gv_native_node_at(struct gv_site_cache *cache, const struct gv_function *function, const char *region,
                                     void *return_address) {
    uint64_t key = gv_site_key(function, region, return_address);
    struct gv_site *site = &cache->by_address[key >> (64 - GV_SITE_CACHE_BITS)];
    if (GV_UNLIKELY(site->key != key))
        *site = gv_find_site(key, &(struct gv_call){function, region, return_address}, NULL, 0, 0);
    if (site->node) return site->node;
    uint64_t path_key = gv_hash(key, (uintptr_t)__builtin_frame_address(0));
    uint32_t node = gv_known_path(&cache->paths, path_key);
    while (!node) {
        int error = errno, count = gv_unwind(cache->frames, site->frames);
        errno = error;
        uint64_t stack_key = gv_hash(key, site->frames);
        for (int i = 0; i < count; i++) stack_key = gv_hash(stack_key, (uintptr_t)cache->frames[i]);
        struct gv_site *stack = &cache->by_stack[stack_key >> (64 - GV_SITE_CACHE_BITS)];
        if (GV_UNLIKELY(stack->key != stack_key))
            *stack = gv_find_site(stack_key, &(struct gv_call){function, region, return_address}, cache->frames, count,
                                  site->frames);
        if ((node = stack->node))
            gv_learn_path(&cache->paths, path_key, node, cache->frames, count, return_address);
        else
            site->frames = stack->frames;
    }
    return node;
}

GV_INLINE uint32_t gv_node_at(struct gv_site_cache *cache, const struct gv_function *function, const char *region,
                              void *return_address) {
    uint32_t node = gv_native_node_at(cache, function, region, return_address);
    return GV_UNLIKELY(GV_LOAD(gv_python_found, acquire)) ? gv_python_node(cache, function, node) : node;
}
