/* Translates MPI's groups to ranks of the job. */
#include <stdlib.h>

#include "comms.h"

/* Without MPI_Init, only a session can name the job's processes. */
static struct handles sessions;

uint64_t key_mix(uint64_t key, uint64_t value) {
    key = (key ^ key >> 31) * 0xbf58476d1ce4e5b9u + value + 0x9e3779b97f4a7c15u;
    key = (key ^ key >> 29) * 0x94d049bb133111ebu;
    return key ^ key >> 32;
}

uint64_t group_key(const struct group *group) {
    uint64_t key = key_mix(0, (uint64_t)group->size);
    if (!group->list) return key_mix(key_mix(key, (uint64_t)group->first), (uint64_t)group->stride);
    for (int32_t i = 0; i < group->size; i++) key = key_mix(key, (uint64_t)group->list[i]);
    return key;
}

static word any_session(void) {
    LOCK_TABLES_IN_SCOPE;
    for (size_t i = 0; sessions.count && i <= sessions.mask; i++)
        if (sessions.slots[i].value) return sessions.slots[i].key;
    return 0;
}

static bool open_job_group(word *group) {
    int initialized = 0, finalized = 0;
    pmpi.Initialized(&initialized);
    pmpi.Finalized(&finalized);
    if (initialized && !finalized) return pmpi.Comm_group(mpi.comm_world, group) == 0;
    word session = any_session();
    return session && pmpi.Group_from_session_pset(session, "mpi://WORLD", group) == 0;
}

void groups_add_session(word session) {
    word job = 0;
    int rank, size;
    if (pmpi.Group_from_session_pset(session, "mpi://WORLD", &job) == 0) {
        if (pmpi.Group_rank(job, &rank) == 0 && pmpi.Group_size(job, &size) == 0) gv_set_rank(rank, size, "mpi");
        pmpi.Group_free(&job);
    }
    LOCK_TABLES_IN_SCOPE;
    handles_put(&sessions, session, &sessions);
}

void groups_remove_session(word session) {
    LOCK_TABLES_IN_SCOPE;
    handles_remove(&sessions, session);
}

/* Takes over `members`. */
static struct group compact(int32_t *members, int32_t size) {
    struct group group = {size, members[0], size > 1 ? members[1] - members[0] : 1, NULL};
    for (int32_t i = 0; i < size; i++) {
        if (members[i] < 0) members[i] = GV_PEER_NONE;
        if (members[i] < 0 || members[i] != group.first + (int64_t)i * group.stride) group.list = members;
    }
    if (!group.list) free(members);
    return group;
}

static bool translate(struct group *group, word handle, word job) {
    int size = 0;
    if (pmpi.Group_size(handle, &size) != 0 || size < 1) return false;
    int32_t *ranks = tables_allocate((size_t)size * sizeof *ranks);
    int32_t *members = tables_allocate((size_t)size * sizeof *members);
    for (int32_t i = 0; ranks && i < size; i++) ranks[i] = i;
    bool translated = ranks && members && pmpi.Group_translate_ranks(handle, size, ranks, job, members) == 0;
    free(ranks);
    if (translated)
        *group = compact(members, size);
    else
        free(members);
    return translated;
}

bool group_read(struct group *group, int (*get)(word, word *), word comm) {
    word job = 0, handle = 0;
    if (!open_job_group(&job)) return false;
    bool translated = false;
    if (get(comm, &handle) == 0) {
        translated = translate(group, handle, job);
        pmpi.Group_free(&handle);
    }
    pmpi.Group_free(&job);
    return translated;
}
