/* How many bytes a call moves for this rank. docs/mpi.md states the rules. */
#include <stdlib.h>

#include "payload.h"

#define MAX_FREED_HANDLES 16384

/* MPI reuses the handles of freed types, so every MPI_Type_free outdates all threads' caches. */
uint64_t types_freed;
static struct handles last_freed; /* by handle: `types_freed` just after its last free */
static uint64_t forgotten_frees;
THREAD_LOCAL struct cached_type cached_types[CACHED_TYPES];

void type_freed(word address) {
    if (!mpi.family || !address) return;
    LOCK_TABLES_IN_SCOPE;
    if (last_freed.count >= MAX_FREED_HANDLES) {
        free(last_freed.slots);
        last_freed = (struct handles){0};
        forgotten_frees = types_freed;
    }
    __atomic_store_n(&types_freed, types_freed + 1, __ATOMIC_RELAXED);
    if (!handles_put(&last_freed, handle_at(address, 0), (void *)types_freed)) forgotten_frees = types_freed;
}

static bool freed_since(uint64_t frees, word type) {
    LOCK_TABLES_IN_SCOPE;
    return forgotten_frees > frees || (word)handles_get(&last_freed, type) > frees;
}

/* Another thread or a callback may free a type while it is in use; MPI must then not be asked. */
int64_t ask_size(uint64_t frees, word type, struct cached_type *cached) {
    int64_t bytes = 0;
    if (type == mpi.datatype_null || !type) return 0;
    if (freed_since(frees, type)) return cached->type == type ? cached->bytes : 0;
    if (pmpi.Type_size_x(type, &bytes) != 0 || bytes < 0) return 0;
    *cached = (struct cached_type){type, frees, bytes};
    return bytes;
}

static int64_t count_at(const struct call *call, word counts, int32_t index) {
    return call->large ? ((const int64_t *)counts)[index] : ((const int32_t *)counts)[index];
}

/* On an intercommunicator, the root's group has no blocks of its own. */
static bool in_root_group(const struct call *call) { return call->rank == mpi.root || call->rank == mpi.proc_null; }

int64_t own_block(const struct call *call, word buffer, word count, word type, word root_count, word root_type) {
    if (in_root_group(call)) return 0;
    return buffer == mpi.in_place ? payload(call, root_count, root_type) : payload(call, count, type);
}

int64_t own_share(const struct call *call, word counts, word type) {
    return call->comm->id ? type_bytes(call, count_at(call, counts, call->comm->rank), type) : 0;
}

int64_t own_block_v(const struct call *call, word buffer, word count, word type, word root_counts, word root_type) {
    if (in_root_group(call)) return 0;
    return buffer == mpi.in_place ? own_share(call, root_counts, root_type) : payload(call, count, type);
}

static bool exists(struct neighbours destinations, int32_t index) {
    return index >= 64 || !(destinations.missing >> index & 1);
}

static int64_t sum_v(const struct call *call, struct neighbours destinations, word counts, word type) {
    int64_t count = 0;
    for (int32_t i = 0; i < destinations.count; i++)
        if (exists(destinations, i)) count += count_at(call, counts, i);
    return type_bytes(call, count, type);
}

static int64_t sum_w(const struct call *call, struct neighbours destinations, word counts, word types) {
    int64_t bytes = 0;
    for (int32_t i = 0; i < destinations.count; i++)
        if (exists(destinations, i) && count_at(call, counts, i) > 0)
            bytes += type_bytes(call, count_at(call, counts, i), handle_at(types, i));
    return bytes;
}

static struct neighbours everyone(const struct call *call) { return (struct neighbours){call->comm->peers.size, 0}; }

int64_t to_all(const struct call *call, word count, word type) {
    return call->comm->peers.size * payload(call, count, type);
}

int64_t to_all_v(const struct call *call, word counts, word type) { return sum_v(call, everyone(call), counts, type); }

int64_t to_all_w(const struct call *call, word counts, word types) {
    return sum_w(call, everyone(call), counts, types);
}

static int32_t count_neighbours(const struct call *call) {
    struct neighbours neighbours = comm_neighbours(call->comm, call->handle);
    return neighbours.count - __builtin_popcountll(neighbours.missing);
}

int64_t to_neighbours_once(const struct call *call, word count, word type) {
    return count_neighbours(call) ? payload(call, count, type) : 0;
}

int64_t to_neighbours(const struct call *call, word count, word type) {
    return count_neighbours(call) * to_neighbours_once(call, count, type);
}

int64_t to_neighbours_v(const struct call *call, word counts, word type) {
    return sum_v(call, comm_neighbours(call->comm, call->handle), counts, type);
}

int64_t to_neighbours_w(const struct call *call, word counts, word types) {
    return sum_w(call, comm_neighbours(call->comm, call->handle), counts, types);
}
