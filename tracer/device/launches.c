/* The calling thread's side. Launches go into a ring, in which the oldest is forgotten: nothing tells when the last
 * operation of a graph has come. Those whose ids share a bucket are chained, newest first. No side takes a lock. */
#include "device/launches.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/calls.h"

#define LAUNCHES (1 << 17) /* most of a second of the fastest launch loop, and records come five times a second */
#define OPERATIONS (1 << 17)
/* What lies this close to being overwritten counts as forgotten, so that it cannot change while it is read. */
#define MARGIN GV_MAX_GROUP_OPERATIONS

static struct slot {
    struct gv_launch launch;
    uint64_t older; /* launches are numbered from 1 */
    _Atomic int64_t exit;
} slots[LAUNCHES + MARGIN];
static _Atomic uint64_t buckets[LAUNCHES], launch_count;
static struct gv_comm_operation comm_operations[OPERATIONS + MARGIN];
static _Atomic uint64_t comm_operation_count;

static __thread struct {
    unsigned depth;
    struct gv_thread *thread; /* if the outermost call is a host node */
    uint64_t number;          /* of the outermost launch, or 0 */
    uint64_t correlation;
    int64_t bytes;
    bool communicating, taken;
    const struct gv_comm_operation *operations;
    size_t operation_count;
} current __attribute__((tls_model("initial-exec")));

static struct slot *slot_of(uint64_t number) { return &slots[number % GV_LENGTH(slots)]; }

void gv_prepare_launches(void) {
#ifdef MADV_POPULATE_WRITE
    uintptr_t page = sysconf(_SC_PAGESIZE);
    madvise((void *)((uintptr_t)slots & -page), sizeof slots, MADV_POPULATE_WRITE);
    madvise((void *)((uintptr_t)buckets & -page), sizeof buckets, MADV_POPULATE_WRITE);
#endif
}

static uint64_t remember(const struct gv_launch *launch) {
    uint64_t number = atomic_fetch_add_explicit(&launch_count, 1, memory_order_relaxed) + 1;
    struct slot *slot = slot_of(number);
    _Atomic uint64_t *bucket = &buckets[launch->correlation % LAUNCHES];
    slot->launch = *launch;
    GV_STORE(slot->exit, 0, relaxed);
    slot->older = GV_LOAD(*bucket, relaxed);
    while (!atomic_compare_exchange_weak(bucket, &slot->older, number)) continue;
    /* The ring has left the cache by the time it comes round. */
    __builtin_prefetch(slot_of(number + 2), 1);
    __builtin_prefetch((char *)slot_of(number + 2) + 64, 1);
    __builtin_prefetch(&buckets[(launch->correlation + 16) % LAUNCHES], 1);
    return number;
}

bool gv_find_launch(uint64_t correlation, struct gv_launch *launch) {
    uint64_t number = buckets[correlation % LAUNCHES], oldest = launch_count;
    oldest = oldest > LAUNCHES ? oldest - LAUNCHES + 1 : 1;
    for (; number >= oldest; number = slot_of(number)->older) {
        const struct slot *slot = slot_of(number);
        if (launch_count - number >= GV_LENGTH(slots)) break;
        if (slot->launch.correlation != correlation) continue;
        *launch = slot->launch;
        launch->exit = GV_LOAD(slot->exit, relaxed);
        return launch_count - number < GV_LENGTH(slots); /* this thread may have been held up for long */
    }
    return false;
}

bool gv_find_comm_operation(uint64_t number, struct gv_comm_operation *operation) {
    *operation = comm_operations[number % GV_LENGTH(comm_operations)];
    return comm_operation_count - number <= OPERATIONS;
}

static void attach_operations(struct gv_launch *launch) {
    launch->operations = current.operation_count < GV_MAX_GROUP_OPERATIONS ? current.operation_count : GV_MAX_GROUP_OPERATIONS;
    launch->first_operation = atomic_fetch_add(&comm_operation_count, launch->operations);
    for (size_t i = 0; i < launch->operations; i++)
        comm_operations[(launch->first_operation + i) % GV_LENGTH(comm_operations)] = current.operations[i];
    current.taken = true;
}

static uint64_t note_launch(const struct gv_device_call *call) {
    struct gv_launch launch = {
        .correlation = call->correlation, .bytes = call->bytes, .kernel = call->kernel,
        .grid = {call->grid[0], call->grid[1], call->grid[2]}, .block = {call->block[0], call->block[1], call->block[2]}};
    struct gv_thread *thread = gv_self;
    if (thread && thread->inside) {
        launch.node = thread->node;
        launch.enter = thread->enter;
        if (!current.thread) launch.owner = current.communicating ? GV_OWNER_NCCL : GV_OWNER_MPI;
    }
    if (launch.owner == GV_OWNER_NCCL && call->kernel && !current.taken) attach_operations(&launch);
    if (launch.owner == GV_OWNER_PROGRAM && call->kernel && call->kernel->listed)
        launch.has_parameters = gv_read_parameters(call->kernel, &call->arguments, &launch.parameters);
    return remember(&launch);
}

void gv_device_enter(const struct gv_device_call *call) {
    bool outermost = !current.depth++;
    if (outermost) {
        current.thread = gv_enter(call->function, call->return_address, 0, GV_PEER_NONE);
        current.number = 0;
    }
    if (call->function->kind != GV_KIND_LAUNCH || !gv_tracing()) return;
    if (!outermost && current.number && current.correlation == call->correlation) return;
    uint64_t number = note_launch(call);
    if (outermost) current.number = number, current.correlation = call->correlation, current.bytes = call->bytes;
}

void gv_device_leave(bool failed_poll) {
    if (!current.depth || --current.depth) return; /* tracing may have begun in the middle of a call */
    struct gv_thread *thread = current.thread;
    current.thread = NULL;
    if (thread) gv_returned(thread);
    if (current.number && GV_LOAD(launch_count, relaxed) - current.number < LAUNCHES)
        GV_STORE(slot_of(current.number)->exit, thread ? thread->exit : gv_ticks(), relaxed);
    if (!thread) return;
    if (current.number) gv_operation(thread, GV_ROLE_OTHER, 0, GV_PEER_NONE, current.correlation & INT32_MAX, current.bytes);
    if (failed_poll) gv_leave_failed_poll(thread);
    else gv_leave(thread);
}

void gv_device_comm_begin(const struct gv_comm_operation *operations, size_t count) {
    current.operations = operations;
    current.operation_count = count;
    current.communicating = true;
    current.taken = false;
}

bool gv_device_comm_end(void) {
    current.communicating = false;
    return current.taken;
}
