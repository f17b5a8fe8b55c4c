/* Members make their groups in the same order, so the n-th group with certain members is the same on all of them.
 * PyTorch tells a group its members only after making it, so they are read when any group is next used. */
#include "gloo/groups.h"

#include <stdlib.h>

#include "core/fork.h"
#include "core/map.h"
#include "core/state.h"
#include "torch/abi.h"

#define MAX_GROUPS 4096 /* alive at one time; each has threads and sockets of its own */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct entry {
    const void *handle;
    struct gloo_group group;
} entries[MAX_GROUPS];
static size_t count, defined; /* the first `defined` are in the trace */
static int32_t world_size;
/* Older releases of PyTorch lack it. The list is empty for a group that is the whole job. */
static const struct torch_vector *(*ranks_of)(const void *handle);

/* NULL if they are not known. */
static int32_t *read_members(const struct entry *entry) {
    const struct torch_vector *listed = ranks_of ? ranks_of(entry->handle) : NULL;
    const uint64_t *ranks = listed ? listed->begin : NULL;
    int32_t size = entry->group.size;
    bool is_listed = ranks && (const uint64_t *)listed->end - ranks == size;
    bool is_world = size >= world_size && size >= gv_process.identity.size;
    int32_t *members = is_listed || is_world ? malloc(size * sizeof *members) : NULL;
    for (int32_t i = 0; members && i < size; i++) members[i] = is_listed ? (int32_t)ranks[i] : i;
    if (members && is_world && size > world_size) gv_set_rank(members[entry->group.place], world_size = size, "gloo");
    return members;
}

static void define(struct entry *entry) {
    static struct gv_map made; /* holds each key that has been given out */
    struct gloo_group *group = &entry->group;
    if (!(group->members = read_members(entry))) {
        gv_warn("the members of a Gloo group are not known, so its calls are not matched across ranks. "
                "Make it with torch.distributed.new_group, in PyTorch 2.11 or later.");
        return;
    }
    uint64_t key = gv_hash_text(0, "gloo");
    for (int32_t i = 0; i < group->size; i++) key = gv_hash(key, group->members[i]);
    while (gv_map_get(&made, key)) key = gv_hash(key, 1);
    gv_map_put(&made, key, 1);
    group->comm = gv_define_comm(key, group->members, group->size);
}

static struct entry *find(const void *handle) {
    while (defined < count) define(&entries[defined++]);
    for (struct entry *entry = entries; entry < entries + count; entry++)
        if (entry->handle == handle) return entry;
    return NULL;
}

void gloo_group_made(const void *handle, int place, int size) {
    GV_PROTECT_CALLER;
    __typeof__(ranks_of) function = TORCH_FUNCTION(__typeof__(ranks_of), "_ZNK4c10d16ProcessGroupGloo10groupRanksEv");
    pthread_mutex_lock(&lock);
    ranks_of = function;
    if (count < MAX_GROUPS && place >= 0 && place < size) entries[count++] = (struct entry){handle, {.size = size, .place = place}};
    pthread_mutex_unlock(&lock);
}

void gloo_group_ends(const void *handle) {
    GV_PROTECT_CALLER;
    pthread_mutex_lock(&lock);
    struct entry *entry = find(handle);
    if (entry) *entry = entries[defined = --count];
    pthread_mutex_unlock(&lock);
}

struct gloo_group gloo_group_of(const void *handle) {
    GV_PROTECT_CALLER;
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(handle);
    struct gloo_group group = entry ? entry->group : (struct gloo_group){0};
    pthread_mutex_unlock(&lock);
    return group;
}

int32_t gloo_rank_at(const struct gloo_group *group, int64_t place) {
    return group->members && place >= 0 && place < group->size ? group->members[place] : GV_PEER_NONE;
}
