/* All members create a communicator's children in the same order. So the parent's key, the child's
 * number and its members make a key that they agree on without a message. MPI is never called with
 * the tables locked. */
#include "comms.h"

#include <stdlib.h>

#define WORLD_KEY 1
#define ADOPTED_TAG UINT64_MAX

struct comm *world_comm;
static struct handles objects[OBJECT_KINDS];
static struct handles orphan_counts; /* by members and tag */

static void release_locked(struct comm *comm) {
    if (!comm || comm == world_comm || --comm->holders > 0) return;
    gv_comm_freed(comm->id);
    if (comm->original) {
        release_locked(comm->original);
    } else {
        free(comm->local.list);
        if (comm->inter) free(comm->peers.list);
    }
    free(comm);
}

void comm_release(struct comm *comm) {
    LOCK_TABLES_IN_SCOPE;
    release_locked(comm);
}

void comm_hold(struct comm *comm) {
    if (comm == world_comm) return;
    LOCK_TABLES_IN_SCOPE;
    comm->holders++;
}

struct comm *comm_find(enum object_kind kind, word handle) {
    LOCK_TABLES_IN_SCOPE;
    struct comm *comm = handles_get(&objects[kind], handle);
    if (comm) comm->holders++;
    return comm;
}

void comm_forget(enum object_kind kind, word handle, const struct comm *only) {
    LOCK_TABLES_IN_SCOPE;
    struct comm *comm = handles_get(&objects[kind], handle);
    if (!comm || (only && comm != only)) return;
    handles_remove(&objects[kind], handle);
    release_locked(comm);
}

/* Both sides of an intercommunicator list its groups in the same order. */
static int32_t define(const struct comm *comm) {
    bool swapped = group_member(&comm->peers, 0) < group_member(&comm->local, 0);
    const struct group *first = swapped ? &comm->peers : &comm->local, *second = swapped ? &comm->local : &comm->peers;
    int32_t size = first->size + (comm->inter ? second->size : 0);
    int32_t *members = tables_allocate((size_t)size * sizeof *members);
    bool known = members != NULL;
    for (int32_t i = 0; known && i < size; i++) {
        members[i] = i < first->size ? group_member(first, i) : group_member(second, i - first->size);
        known = members[i] >= 0;
    }
    int32_t id = gv_add_mortal_comm(comm->key, known ? members : NULL, size);
    free(members);
    return id;
}

static void add(struct comm *comm, uint64_t key, enum object_kind kind, word handle) {
    comm->key = key;
    comm->id = define(comm);
    LOCK_TABLES_IN_SCOPE;
    release_locked(handles_get(&objects[kind], handle));
    if (!handles_put(&objects[kind], handle, comm)) release_locked(comm);
}

static struct comm *allocate(void) {
    struct comm *comm = tables_allocate(sizeof *comm);
    if (comm) *comm = (struct comm){.holders = 1, .neighbours.count = -1};
    return comm;
}

static struct comm *read_members(word handle) {
    struct comm *comm = allocate();
    if (!comm) return NULL;
    int inter = 0;
    pmpi.Comm_test_inter(handle, &inter);
    pmpi.Comm_rank(handle, &comm->rank);
    comm->inter = inter;
    if (!group_read(&comm->local, pmpi.Comm_group, handle) ||
        (inter && !group_read(&comm->peers, pmpi.Comm_remote_group, handle))) {
        comm_release(comm);
        return NULL;
    }
    if (!inter) comm->peers = comm->local;
    return comm;
}

static uint64_t members_key(const struct comm *comm) { return group_key(&comm->local) + group_key(&comm->peers); }

static uint64_t next_child_key(struct comm *parent) {
    return key_mix(parent->key, __atomic_add_fetch(&parent->children, 1, __ATOMIC_RELAXED));
}

static uint64_t next_orphan_key(uint64_t family) {
    LOCK_TABLES_IN_SCOPE;
    word number = (word)handles_get(&orphan_counts, family) + 1;
    handles_put(&orphan_counts, family, (void *)number);
    return key_mix(family, number);
}

void comm_add_copy(struct comm *parent, enum object_kind kind, word handle) {
    uint64_t key = next_child_key(parent);
    struct comm *comm = parent->id ? allocate() : NULL;
    if (!comm) return;
    comm->rank = parent->rank;
    comm->inter = parent->inter;
    comm->local = parent->local;
    comm->peers = parent->peers;
    comm->original = parent->original ? parent->original : parent;
    comm_hold(comm->original);
    add(comm, key, kind, handle);
}

void comm_add_child(struct comm *parent, word handle) {
    uint64_t key = next_child_key(parent);
    struct comm *comm = handle == mpi.comm_null ? NULL : read_members(handle);
    if (comm) add(comm, key_mix(key, members_key(comm)), OBJECT_COMM, handle);
}

void comm_add_orphan(word handle, uint64_t tag) {
    struct comm *comm = handle == mpi.comm_null ? NULL : read_members(handle);
    if (comm) add(comm, next_orphan_key(key_mix(members_key(comm), tag)), OBJECT_COMM, handle);
}

static struct comm *adopt_world(void) {
    static struct comm world = {.key = WORLD_KEY, .neighbours.count = -1};
    int rank = 0, size = 0;
    pmpi.Comm_rank(mpi.comm_world, &rank);
    pmpi.Comm_size(mpi.comm_world, &size);
    LOCK_TABLES_IN_SCOPE;
    if (!world_comm) {
        gv_set_rank(rank, size, "mpi");
        world.rank = rank;
        world.local = world.peers = (struct group){.size = size, .stride = 1};
        world.id = define(&world);
        __atomic_store_n(&world_comm, &world, __ATOMIC_RELEASE);
    }
    return &world;
}

struct comm *comm_adopt(word handle) {
    if (handle == mpi.comm_world) return adopt_world();
    static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER; /* two threads must not give it two keys */
    pthread_mutex_lock(&adopting);
    struct comm *comm = comm_find(OBJECT_COMM, handle);
    if (!comm) {
        comm_add_orphan(handle, ADOPTED_TAG);
        comm = comm_find(OBJECT_COMM, handle);
    }
    pthread_mutex_unlock(&adopting);
    return comm;
}

static struct neighbours read_neighbours(word handle, int rank) {
    struct neighbours neighbours = {0};
    int topology = mpi.undefined, dimensions = 0, sources, weighted;
    pmpi.Topo_test(handle, &topology);
    if (topology == mpi.graph) pmpi.Graph_neighbors_count(handle, rank, &neighbours.count);
    if (topology == mpi.dist_graph) pmpi.Dist_graph_neighbors_count(handle, &sources, &neighbours.count, &weighted);
    if (topology == mpi.cart && pmpi.Cartdim_get(handle, &dimensions) == 0) neighbours.count = 2 * dimensions;
    for (int i = 0; i < dimensions && i < 32; i++) {
        int below = 0, above = 0;
        pmpi.Cart_shift(handle, i, 1, &below, &above);
        neighbours.missing |= (uint64_t)((below == mpi.proc_null) | (above == mpi.proc_null) << 1) << 2 * i;
    }
    return neighbours;
}

/* Collectives on one communicator are never concurrent, so this needs no lock. */
struct neighbours comm_neighbours(struct comm *comm, word handle) {
    if (!comm->id) return (struct neighbours){0};
    if (comm->neighbours.count < 0) comm->neighbours = read_neighbours(handle, comm->rank);
    return comm->neighbours;
}
