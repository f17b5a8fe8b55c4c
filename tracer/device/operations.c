/* Operations lie in a ring, and wait in a list for each communicator until a kernel takes them.
 *
 * NCCL launches at least one kernel for each communicator of a group, in an order of its own, on a stream that one of
 * that communicator's calls named. So a kernel is known by its stream, unless the plugin tells its communicator. */
#include "device/operations.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/fork.h"
#include "core/state.h"
#include "device/rest.h"
#include "device/streams.h"
#include "thin/table.h"

#define OPERATIONS (1 << 17)
#define MAX_COMMS 1024    /* of more, those longest unused are forgotten */
#define MAX_UNFINISHED 16 /* that the status lists of one communicator */
/* The plugin learns a peer just after the launch. A record that comes sooner waits for it this long after the launch. */
#define PEER_TIMEOUT_NS 20000000
/* The status of a thinned process lists operations only once they have made no progress for this long. */
#define STALL_NS 1000000000LL
#define MOST_SEARCHED 4096 /* for the newest operations of each communicator */

struct entry {
    struct gv_comm_operation operation;
    uint64_t next;    /* in the communicator's list, and then in the kernel's; operations are numbered from 1 */
    int64_t sequence; /* among the communicator's collectives, or -1 */
    bool launched, counted;
    bool unconfirmed; /* no record may ever tell of its end, as its source rests */
};

struct comm {
    int32_t id;
    int64_t issued;
    uint64_t first_waiting, last_waiting, last_used;
    uint64_t finished;  /* kernels of one communicator run in order, so this operation and all before it are done */
    const void *caller; /* the scope of the thread whose call left the waiting operations; NULL if the plugin did */
    bool connected;     /* it has launched a kernel */
    unsigned listed;
};

__thread struct gv_comm_scope gv_comm_scope __attribute__((tls_model("initial-exec")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct entry entries[OPERATIONS];
    struct comm comms[MAX_COMMS];
} *_Atomic all;
static uint64_t entry_count, oldest_unfinished = 1;
static size_t comm_count;
static struct gv_entries channels; /* of sends and receives */
GV_HELD_AT_FORK(lock);

GV_AFTER_FORK {
    comm_count = 0;
    channels = (struct gv_entries){0};
    oldest_unfinished = entry_count + 1;
}

static void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCK_IN_SCOPE                                                \
    pthread_mutex_t *held_ __attribute__((cleanup(unlock))) = &lock; \
    pthread_mutex_lock(held_)
#define EACH_COMM(comm) for (struct comm *comm = comm_count ? all->comms : NULL; comm && comm < all->comms + comm_count; comm++)

static struct entry *entry_at(uint64_t number) {
    return number && number <= entry_count && entry_count - number < OPERATIONS ? &all->entries[number % OPERATIONS] : NULL;
}

static struct comm *find(int32_t id) {
    EACH_COMM(comm) if (comm->id == id) return comm;
    return NULL;
}

static GV_COLD struct comm *add(int32_t id) {
    GV_PROTECT_CALLER;
    if (id && !all) all = calloc(1, sizeof *all);
    if (!id || !all) return NULL;
    struct comm *slot = all->comms;
    if (comm_count < MAX_COMMS) slot += comm_count++;
    else EACH_COMM(comm) if (comm->last_used < slot->last_used) slot = comm;
    *slot = (struct comm){.id = id, .last_used = entry_count};
    return slot;
}

void gv_device_comm_made(int32_t comm) {
    LOCK_IN_SCOPE;
    if (!find(comm)) add(comm);
}

static void number_message(struct entry *entry) {
    struct gv_comm_operation *operation = &entry->operation;
    if (!entry->counted || operation->role == GV_ROLE_COLLECTIVE || operation->peer < 0 || operation->ordinal > 0) return;
    GV_PROTECT_CALLER;
    struct {
        uint64_t key;
        int64_t count;
    } *channel = gv_entry_get(&channels, sizeof *channel, ((uint64_t)operation->comm * GV_MAX_RANKS + operation->peer) << 2 | operation->role);
    if (channel) operation->ordinal = ++channel->count;
}

static uint64_t enqueue(const struct gv_comm_operation *operation, const void *caller) {
    struct comm *comm = find(operation->comm);
    if (!comm && !(comm = add(operation->comm))) return 0;
    uint64_t number = ++entry_count;
    struct entry *entry = entry_at(number), *before = comm->first_waiting ? entry_at(comm->last_waiting) : NULL;
    *entry = (struct entry){*operation, .sequence = -1, .counted = !caller || !gv_capturing()};
    if (entry->counted && operation->role == GV_ROLE_COLLECTIVE) entry->sequence = comm->issued++;
    entry->operation.ordinal = entry->sequence < 0 ? -1 : entry->sequence + 1;
    entry->unconfirmed = entry->counted && gv_device_rests();
    number_message(entry);
    if (before) before->next = number;
    else comm->first_waiting = number;
    comm->last_waiting = comm->last_used = number;
    comm->caller = caller;
    return number;
}

/* No kernel will take them: NCCL has carried them out by copies, or refused them. */
static void drop_waiting(struct comm *comm, bool refused) {
    for (struct entry *entry = entry_at(comm->first_waiting); entry; entry = entry_at(entry->next)) {
        comm->issued -= refused && entry->sequence >= 0;
        entry->counted = false;
        entry->unconfirmed &= !refused;
    }
    comm->first_waiting = 0;
}

void gv_device_comm_begin(const struct gv_comm_operation *operations, size_t count) {
    gv_comm_scope = (struct gv_comm_scope){.in_call = true};
    LOCK_IN_SCOPE;
    /* A program must let a call that is in progress end before its next one on that communicator. */
    for (size_t i = 0; i < count; i++) {
        struct comm *comm = find(operations[i].comm);
        if (comm) drop_waiting(comm, false);
    }
    for (size_t i = 0; i < count; i++) enqueue(&operations[i], &gv_comm_scope);
}

void gv_device_comm_end(enum gv_comm_outcome outcome) {
    gv_comm_scope = (struct gv_comm_scope){0};
    LOCK_IN_SCOPE;
    EACH_COMM(comm) {
        if (comm->caller != &gv_comm_scope) continue;
        if (outcome != GV_COMM_IN_PROGRESS) drop_waiting(comm, outcome == GV_COMM_FAILED);
        comm->caller = &lock; /* no thread's, so that the end of a later call leaves them */
    }
}

uint64_t gv_device_comm_enqueue(const struct gv_comm_operation *operation) {
    LOCK_IN_SCOPE;
    return enqueue(operation, NULL);
}

void gv_device_comm_peer(uint64_t number, int32_t peer) {
    LOCK_IN_SCOPE;
    struct entry *entry = entry_at(number);
    if (entry) entry->operation.peer = peer, number_message(entry);
}

void gv_device_comm_launching(int32_t comm) { gv_comm_scope.launching = comm; }

void gv_device_comm_launched(void) {
    LOCK_IN_SCOPE;
    struct comm *comm = find(gv_comm_scope.launching);
    gv_comm_scope.launching = 0;
    if (!comm) return;
    drop_waiting(comm, false); /* any are left only if launches are not traced */
    comm->connected = true;
}

bool gv_operations_in_progress(void) {
    if (gv_comm_scope.launching || gv_comm_scope.node) return true;
    LOCK_IN_SCOPE;
    EACH_COMM(comm) if (comm->first_waiting && comm->caller) return true;
    return false;
}

static bool waits_on(const struct comm *comm, uintptr_t stream) {
    for (const struct entry *entry = entry_at(comm->first_waiting); entry; entry = entry_at(entry->next))
        if (entry->operation.stream == stream) return true;
    return false;
}

/* Puts the communicator's operations ahead of those that the kernel has already. */
static void take(struct comm *comm, struct gv_launch *launch) {
    struct entry *first = entry_at(comm->first_waiting);
    if (first) {
        for (struct entry *entry = first; entry; entry = entry_at(entry->next)) entry->launched = true;
        entry_at(comm->last_waiting)->next = launch->first_operation;
        launch->first_operation = comm->first_waiting;
        gv_comm_scope.node = first->operation.node, gv_comm_scope.enter = first->operation.enter;
    }
    comm->first_waiting = 0;
    comm->connected = true;
}

/* NCCL tells the plugin of a broadcast and of a symmetric collective, but not of their kernels. Such a kernel serves the
 * communicator that has waited longest on its stream. */
static void take_unannounced(struct gv_launch *launch, uintptr_t stream) {
    struct comm *oldest = NULL;
    EACH_COMM(comm) if (!comm->caller && waits_on(comm, stream) && (!oldest || comm->first_waiting < oldest->first_waiting)) oldest = comm;
    if (oldest) take(oldest, launch);
}

static void take_waiting(struct gv_launch *launch, uintptr_t stream) {
    const struct gv_comm_scope *scope = &gv_comm_scope;
    LOCK_IN_SCOPE;
    EACH_COMM(comm) {
        bool is_candidate = scope->in_call ? comm->caller == scope : comm->caller != NULL;
        if (scope->launching ? comm->id == scope->launching : is_candidate && waits_on(comm, stream)) take(comm, launch);
    }
    if (!scope->in_call && !scope->launching && !launch->first_operation && strstr(launch->kernel->name, "nccl")) take_unannounced(launch, stream);
    /* The launch may not tell its stream. Then the call's first kernel stands for all. */
    if (scope->in_call && !scope->launching && !scope->node) EACH_COMM(comm) if (comm->caller == scope) take(comm, launch);
}

void gv_take_operations(struct gv_launch *launch, uintptr_t stream) {
    const struct gv_comm_scope *scope = &gv_comm_scope;
    if (launch->kernel) take_waiting(launch, stream);
    if (scope->in_call) {
        launch->owner = GV_OWNER_NCCL;
    } else if (launch->first_operation || (scope->node && (scope->launching || !launch->node))) {
        /* A further kernel of a group has the same call and no operation, and the analysis joins the two. */
        launch->owner = GV_OWNER_NCCL;
        launch->node = scope->node, launch->enter = scope->enter;
    }
}

static bool peer_is_due(uint64_t number) {
    LOCK_IN_SCOPE;
    return entry_at(number) && entry_at(number)->operation.peer == GV_PEER_ANY;
}

bool gv_finish_operation(uint64_t *number, int64_t launch_enter, struct gv_comm_operation *operation) {
    while (gv_ticks() - launch_enter < gv_ticks_in(PEER_TIMEOUT_NS) && peer_is_due(*number)) usleep(100);
    LOCK_IN_SCOPE;
    const struct entry *entry = entry_at(*number);
    if (!entry) return false;
    struct comm *comm = find(entry->operation.comm);
    if (comm && comm->finished < *number) comm->finished = *number;
    *operation = entry->operation;
    *number = entry->next;
    return true;
}

void gv_forget_unfinished_operations(void) {
    LOCK_IN_SCOPE;
    oldest_unfinished = UINT64_MAX;
}

static struct comm *comm_if_unfinished(uint64_t number) {
    const struct entry *entry = entry_at(number);
    struct comm *comm = entry && entry->counted ? find(entry->operation.comm) : NULL;
    return comm && number > comm->finished ? comm : NULL;
}

static void describe_entry(struct gv_text *status, const struct entry *entry) {
    struct gv_clock_span span = {0};
    const struct gv_comm_operation *operation = &entry->operation;
    gv_text_printf(status, "%s{\"node\":%u,\"comm\":%d,\"sequence\":%" PRId64 ",\"role\":%d,\"peer\":%d,\"enter_ns\":%" PRId64
                   ",\"bytes\":%" PRId64 "}",
                   status->failed || status->data[status->length - 1] == '[' ? "" : ",", operation->node, operation->comm, entry->sequence,
                   operation->role, operation->peer, gv_tick_to_ns(&span, operation->enter), operation->bytes);
}

static bool has_stalled(const struct entry *entry) { return entry && gv_ticks() - entry->operation.enter > gv_ticks_in(STALL_NS); }

/* The newest of each communicator, newest first. The analysis tells from the other members' counts which have not finished. */
static void describe_unconfirmed(struct gv_text *status) {
    if (!has_stalled(entry_at(entry_count))) return;
    const struct entry *entry;
    for (uint64_t number = entry_count; entry_count - number < MOST_SEARCHED && (entry = entry_at(number)); number--) {
        struct comm *comm = entry->unconfirmed ? find(entry->operation.comm) : NULL;
        if (comm && number > comm->finished && comm->listed++ < MAX_UNFINISHED) describe_entry(status, entry);
    }
}

static void describe_unfinished(struct gv_text *status) {
    while (oldest_unfinished <= entry_count && !comm_if_unfinished(oldest_unfinished)) oldest_unfinished++;
    if (gv_thinned() && !has_stalled(entry_at(oldest_unfinished))) return;
    for (uint64_t number = oldest_unfinished; number <= entry_count; number++) {
        struct comm *comm = comm_if_unfinished(number);
        const struct entry *entry = entry_at(number);
        /* One that waits for a kernel may have been carried out by copies, unless the communicator still connects. */
        if (!comm || (!entry->launched && comm->connected) || comm->listed++ >= MAX_UNFINISHED) continue;
        describe_entry(status, entry);
    }
}

void gv_describe_operations(struct gv_text *status) {
    if (!all) return;
    LOCK_IN_SCOPE;
    gv_clock_anchor();
    gv_text_printf(status, ",\"issued\":[");
    EACH_COMM(comm) {
        gv_text_printf(status, "%s[%d,%" PRId64 "]", comm == all->comms ? "" : ",", comm->id, comm->issued);
        comm->listed = 0;
    }
    gv_text_printf(status, gv_device_rests() ? "],\"unconfirmed\":[" : "],\"unfinished\":[");
    if (gv_device_rests()) describe_unconfirmed(status);
    else describe_unfinished(status);
    gv_text_printf(status, "]");
}
