#include "regions/regions.h"

#include <stdlib.h>
#include <string.h>

#include "core/fork.h"
#include "core/map.h"
#include "core/calls.h"

#define MAX_REGION_NAMES 4096

struct gv_region {
    struct gv_function begin, end; /* their detail is the name */
};

#define REGION(name) {{"region_begin", GV_KIND_REGION, name}, {"region_end", GV_KIND_REGION, name}}
static const struct gv_region other_regions = REGION("(other regions)");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_map regions;

static GV_COLD const struct gv_region *add_region(uint64_t key, const char *name) {
    GV_PROTECT_CALLER;
    size_t length = strnlen(name, GV_MAX_NAME_BYTES + 1);
    struct gv_region *region = regions.count < MAX_REGION_NAMES ? calloc(1, sizeof *region + length + 1) : NULL;
    if (region && gv_map_put(&regions, key, (uintptr_t)region)) {
        const char *copy = memcpy(region + 1, name, length);
        *region = (struct gv_region)REGION(copy);
        return region;
    }
    free(region);
    static bool warned;
    if (!warned)
        gv_warn("there are over %d region names; further ones are recorded as \"%s\". Keep step numbers out of names.",
                MAX_REGION_NAMES, other_regions.begin.detail);
    warned = true;
    return &other_regions;
}

static const struct gv_region *region_named(struct gv_thread *thread, const char *name) {
    uint64_t key = gv_hash_text(0, name);
    thread->inside = true; /* a signal handler must not wait for the lock that its thread holds */
    pthread_mutex_lock(&lock);
    const struct gv_region *region = (const void *)(uintptr_t)gv_map_get(&regions, key);
    if (!region) region = add_region(key, name);
    pthread_mutex_unlock(&lock);
    thread->inside = false;
    return region;
}

/* A node has the region that is open after its call, but a row has the work of the gap before it. */
static void record(struct gv_thread *thread, const struct gv_function *function, void *return_address) {
    size_t depth = thread->region_depth;
    thread->region = depth ? thread->regions[depth - 1].region->begin.detail : NULL;
    if (gv_enter(function, return_address, 0, GV_PEER_NONE)) {
        gv_returned(thread);
        gv_leave(thread);
    }
    thread->work = depth ? thread->regions[depth - 1].work : 0;
}

void gv_region_begin(const char *name, int64_t work, void *return_address) {
    struct gv_thread *thread = gv_free_thread();
    if (!thread) return;
    size_t index = thread->region_depth++;
    if (index == GV_MAX_REGION_DEPTH) gv_warn("regions nest over %d deep; the inner ones are not recorded.", GV_MAX_REGION_DEPTH);
    if (index >= GV_MAX_REGION_DEPTH) return;
    thread->regions[index].region = region_named(thread, name ? name : "");
    thread->regions[index].work = work > 0 ? work : index ? thread->work : 0;
    record(thread, &thread->regions[index].region->begin, return_address);
}

void gv_region_end(void *return_address) {
    struct gv_thread *thread = gv_free_thread();
    if (!thread) return;
    if (!thread->region_depth) {
        gv_warn("a region ended in a thread where none had begun; that end is ignored.");
        return;
    }
    size_t index = --thread->region_depth;
    if (index < GV_MAX_REGION_DEPTH) record(thread, &thread->regions[index].region->end, return_address);
}

void gvarp_region_begin(const char *name, int64_t work) { gv_region_begin(name, work, __builtin_return_address(0)); }

void gvarp_region_end(void) { gv_region_end(__builtin_return_address(0)); }
