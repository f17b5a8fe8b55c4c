#include "nccl/comms.h"

#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/map.h"
#include "nccl/wrapper.h"

#define MAX_PENDING 64
#define MAX_KNOWN_KEYS 65536 /* forgotten when there are more: only keys that come close together can clash */

struct comm {
    void *handle;
    uint64_t key, splits;
    struct nccl_comm known; /* a split one's size and place are asked at its first use, when it is surely ready */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct comm *comms; /* a process has few alive at a time */
static size_t comm_count;
static struct pending {
    void **result;
    struct comm comm;
} pending[MAX_PENDING];
static size_t pending_count;

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCK_IN_SCOPE                                                  \
    GV_PROTECT_CALLER;                                                 \
    pthread_mutex_t *held_ __attribute__((cleanup(unlock))) = &lock;   \
    pthread_mutex_lock(held_)

static struct comm *find(void *handle) {
    for (size_t i = 0; i < comm_count; i++)
        if (comms[i].handle == handle) return &comms[i];
    return NULL;
}

static void store(struct comm comm) {
    struct comm *slot = find(comm.handle);
    if (!slot) {
        struct comm *grown = realloc(comms, (comm_count + 1) * sizeof *comms);
        if (!grown) return;
        comms = grown;
        slot = &comms[comm_count++];
    }
    *slot = comm;
}

/* The program may have let go of the variable by now, so the kernel reads it for us. */
static void collect(void) {
    for (size_t i = 0; i < pending_count;) {
        void **handle = &pending[i].comm.handle;
        struct iovec ours = {handle, sizeof *handle}, theirs = {pending[i].result, sizeof *handle};
        bool readable = process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == sizeof *handle;
        if (readable && !*handle) {
            i++;
            continue;
        }
        if (readable && !find(*handle)) store(pending[i].comm);
        pending[i] = pending[--pending_count];
    }
}

int32_t nccl_define_comm(uint64_t key, int size, int place) {
    int32_t id = gv_define_placed_comm(key, size, place);
    gv_device_comm_made(id);
    return id;
}

/* In a group, or without blocking, NCCL may clear the result and fill it in later. */
static void add(void **result, uint64_t key, int size, int place) {
    struct comm comm = {__atomic_load_n(result, __ATOMIC_ACQUIRE), key, 0, {0, size, place}};
    if (size) comm.known.id = nccl_define_comm(key, size, place);
    if (comm.handle) store(comm);
    else if (pending_count < MAX_PENDING) pending[pending_count++] = (struct pending){result, comm};
}

/* How often this process has had the key before. */
static uint64_t repeats(uint64_t key) {
    static struct gv_map seen;
    if (seen.count >= MAX_KNOWN_KEYS) gv_map_clear(&seen);
    uint64_t count = 0;
    while (gv_map_get(&seen, gv_hash(key, count))) count++;
    gv_map_put(&seen, gv_hash(key, count), 1);
    return count;
}

/* The first of the largest communicators is the job, unless the launcher knows of a larger one. */
static void choose_rank(uint64_t key, int size, int place) {
    static struct { uint64_t key; int size, place; } world = {.size = 1};
    const struct gv_identity *launched = &gv_process.identity;
    if (key == world.key && place != world.place) { /* one process drives several GPUs, so places are no ranks */
        gv_set_rank(launched->rank, launched->size, "environment");
    } else if (size > world.size && size >= launched->size) {
        world.key = key, world.size = size, world.place = place;
        gv_set_rank(place, size, "nccl");
    }
}

void nccl_comm_joined(void **result, const struct gv_nccl_id *id, int size, int place) {
    uint64_t key = size;
    for (size_t i = 0; i < sizeof id->bytes; i++) key = gv_hash(key, (uint8_t)id->bytes[i]);
    LOCK_IN_SCOPE;
    choose_rank(key, size, place);
    /* NCCL_COMM_ID makes all ids equal. And a process with several members meets each peer's n-th with its own n-th. */
    add(result, gv_hash(key, repeats(key)), size, place);
}

uint64_t nccl_comm_reported(uint64_t hash, int size, int place, bool may_be_job) {
    LOCK_IN_SCOPE;
    if (may_be_job) choose_rank(hash, size, place);
    return gv_hash(hash, repeats(hash));
}

void nccl_comms_made_here(void **results, int size) {
    const struct gv_identity *process = &gv_process.identity;
    uint64_t key = gv_hash(gv_hash_text(process->start_ns, process->host), getpid());
    LOCK_IN_SCOPE;
    for (int place = 0; place < size; place++) add(&results[place], gv_hash(key, repeats(key)), size, place);
}

static struct comm *find_or_collect(void *handle) {
    if (!find(handle)) collect();
    return find(handle);
}

void nccl_comm_split(void **result, void *parent, int color) {
    LOCK_IN_SCOPE;
    struct comm *comm = find_or_collect(parent);
    if (!comm) return;
    uint64_t key = gv_hash(gv_hash(comm->key, ++comm->splits), color);
    if (color != GV_NCCL_NO_COLOR) add(result, key, 0, 0);
}

/* The excluded do not make this call, so it must not count as a split. */
void nccl_comm_shrunk(void **result, void *parent, const int *excluded, int count) {
    uint64_t left_out = 0;
    for (int i = 0; i < count; i++) left_out += gv_hash(1, (uint64_t)excluded[i] << 1);
    LOCK_IN_SCOPE;
    struct comm *comm = find_or_collect(parent);
    if (!comm) return;
    uint64_t key = gv_hash(comm->key, left_out);
    add(result, gv_hash(key, repeats(key)), 0, 0);
}

void nccl_comms_collect(void) {
    LOCK_IN_SCOPE;
    collect();
}

void nccl_comm_forget(void *handle) {
    LOCK_IN_SCOPE;
    struct comm *comm = find_or_collect(handle);
    if (comm) *comm = comms[--comm_count];
}

static struct comm copy_of(void *handle) {
    LOCK_IN_SCOPE;
    struct comm *comm = find_or_collect(handle);
    return comm ? *comm : (struct comm){0};
}

static GV_COLD struct nccl_comm complete(struct comm comm, void *site) {
    int (*ask_size)(void *, int *) = gv_next_function("ncclCommCount", site);
    int (*ask_place)(void *, int *) = gv_next_function("ncclCommUserRank", site);
    struct nccl_comm *known = &comm.known;
    if (!ask_size || !ask_place || ask_size(comm.handle, &known->size) || ask_place(comm.handle, &known->place))
        return (struct nccl_comm){0};
    known->id = nccl_define_comm(comm.key, known->size, known->place);
    LOCK_IN_SCOPE;
    struct comm *stored = find(comm.handle);
    if (stored) stored->known = *known;
    return *known;
}

struct nccl_comm nccl_comm_of(void *handle, void *site) {
    struct comm comm = copy_of(handle);
    return comm.handle && !comm.known.id ? complete(comm, site) : comm.known;
}
