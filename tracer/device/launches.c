/* The calling thread's side. Launches go into a ring, in which the oldest is forgotten: nothing tells when the last
 * operation of a graph has come. Those whose ids share a bucket are chained, newest first. No side takes a lock. */
#include "device/launches.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/calls.h"
#include "device/operations.h"
#include "device/rows.h"
#include "device/streams.h"

#define LAUNCHES (1 << 17) /* most of a second of the fastest launch loop, and records come five times a second */
/* What lies this close to being overwritten counts as forgotten, so that it cannot change while it is read. */
#define MARGIN 4096
#define BEING_WRITTEN 64 /* threads may still be filling in this many of the newest */
#define SLOTS (LAUNCHES + MARGIN)
/* A record is overdue once a kernel has its own that was launched this much later, on whatever stream ... */
#define OVERTAKEN_NS 2000000000LL
/* ... or after this long, if no record has ever come. */
#define SILENCE_NS 10000000000LL

struct slot {
    struct gv_launch launch;
    uint64_t older; /* launches are numbered from 1 */
    _Atomic int64_t exit;
    _Atomic bool owes_record;
};

static struct ring {
    struct slot slots[SLOTS];
    _Atomic uint64_t buckets[LAUNCHES];
} *_Atomic ring;
static _Atomic uint64_t launch_count;
static _Atomic int64_t latest_claimed; /* the entry of the latest launch that has a record */

static __thread struct {
    unsigned depth;
    struct gv_thread *thread; /* if the outermost call is a host node */
    uint64_t number;          /* of the outermost launch, or 0 */
    uint64_t correlation;
    int64_t bytes;
} current __attribute__((tls_model("initial-exec")));

static struct slot *slot_of(uint64_t number) { return &GV_LOAD(ring, acquire)->slots[number % SLOTS]; }

static _Atomic uint64_t *bucket_of(uint64_t correlation) { return &GV_LOAD(ring, acquire)->buckets[correlation % LAUNCHES]; }

static GV_COLD bool allocate_ring(void) {
    GV_PROTECT_CALLER;
    struct ring *made = calloc(1, sizeof *made), *none = NULL;
    if (!atomic_compare_exchange_strong(&ring, &none, made)) free(made);
    return ring;
}

void gv_prepare_launches(void) {
    if (!ring && !allocate_ring()) return;
#ifdef MADV_POPULATE_WRITE
    madvise((void *)((uintptr_t)ring & -sysconf(_SC_PAGESIZE)), sizeof(struct ring), MADV_POPULATE_WRITE);
#endif
}

static uint64_t remember(const struct gv_launch *launch, bool owes_record) {
    if (GV_UNLIKELY(!GV_LOAD(ring, relaxed)) && !allocate_ring()) return 0;
    uint64_t number = atomic_fetch_add_explicit(&launch_count, 1, memory_order_relaxed) + 1;
    struct slot *slot = slot_of(number);
    _Atomic uint64_t *bucket = bucket_of(launch->correlation);
    slot->launch = *launch;
    GV_STORE(slot->exit, 0, relaxed);
    GV_STORE(slot->owes_record, owes_record, release);
    slot->older = GV_LOAD(*bucket, relaxed);
    while (!atomic_compare_exchange_weak(bucket, &slot->older, number)) continue;
    /* The ring has left the cache by the time it comes round. */
    __builtin_prefetch(slot_of(number + 2), 1);
    __builtin_prefetch((char *)slot_of(number + 2) + 64, 1);
    __builtin_prefetch(bucket_of(launch->correlation + 16), 1);
    return number;
}

static uint64_t oldest_remembered(void) {
    uint64_t count = launch_count;
    return count > LAUNCHES ? count - LAUNCHES + 1 : 1;
}

bool gv_claim_launch(uint64_t correlation, struct gv_launch *launch) {
    if (!ring) return false;
    for (uint64_t number = *bucket_of(correlation), oldest = oldest_remembered(); number >= oldest; number = slot_of(number)->older) {
        struct slot *slot = slot_of(number);
        if (launch_count - number >= SLOTS) break;
        if (slot->launch.correlation != correlation) continue;
        *launch = slot->launch;
        launch->exit = GV_LOAD(slot->exit, relaxed);
        if (launch_count - number >= SLOTS) break; /* this thread may have been held up for long */
        GV_STORE(slot->owes_record, false, relaxed);
        if (launch->enter > GV_LOAD(latest_claimed, relaxed)) GV_STORE(latest_claimed, launch->enter, relaxed);
        return true;
    }
    return false;
}

void gv_device_count_missing(bool last) {
    static uint64_t next = 1;
    int64_t latest = latest_claimed;
    int64_t due = latest ? latest - gv_ticks_in(OVERTAKEN_NS) : gv_ticks() - gv_ticks_in(SILENCE_NS);
    if (next < oldest_remembered()) next = oldest_remembered();
    for (uint64_t count = launch_count; next <= count; next++) {
        struct slot *slot = slot_of(next);
        if (!last && count - next < BEING_WRITTEN) return;
        if (!slot->owes_record) continue;
        if (!last && slot->launch.enter >= due && count - next < LAUNCHES / 2) return;
        if (last && latest && slot->launch.enter > latest) gv_device_unfinished(1);
        else gv_device_lost(1);
    }
}

static uint64_t note_launch(const struct gv_device_call *call) {
    struct gv_launch launch = {
        .correlation = call->correlation, .bytes = call->bytes, .kernel = call->kernel, .stream_state = gv_stream_state_at(call),
        .grid = {call->grid[0], call->grid[1], call->grid[2]}, .block = {call->block[0], call->block[1], call->block[2]}};
    struct gv_thread *thread = gv_self;
    if (thread && thread->inside) {
        launch.node = thread->node;
        launch.enter = thread->enter;
        if (!current.thread) launch.owner = GV_OWNER_MPI;
    }
    if (GV_UNLIKELY(gv_may_communicate(call->kernel))) gv_take_operations(&launch, call->stream.handle);
    if (launch.owner == GV_OWNER_PROGRAM && call->kernel && call->kernel->listed)
        launch.has_parameters = gv_read_parameters(call->kernel, &call->arguments, &launch.parameters);
    return remember(&launch, call->owes_record && !gv_capturing());
}

/* Libraries allocate on threads of their own, and NCCL may start one for each launch. Those do not compute. */
static GV_COLD bool is_library_thread(const struct gv_device_call *call) {
    if (call->function->kind == GV_KIND_SETUP) return syscall(SYS_gettid) != getpid();
    return gv_may_communicate(call->kernel) && gv_operations_in_progress();
}

void gv_device_enter(const struct gv_device_call *call) {
    bool outermost = !current.depth++;
    if (outermost) {
        bool passed_over = GV_UNLIKELY(!gv_self) && gv_tracing() && is_library_thread(call);
        current.thread = passed_over || !gv_process.identity.accl ? NULL : gv_enter(call->function, call->return_address, 0, GV_PEER_NONE);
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
