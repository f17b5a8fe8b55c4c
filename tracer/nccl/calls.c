/* Collectives, send, receive and groups. The call has the bytes; its kernel gets the operation, and has the time. */
#include <stdlib.h>

#include "nccl/comms.h"
#include "nccl/plugin.h"
#include "nccl/wrapper.h"

/* Calls between ncclGroupStart and ncclGroupEnd launch nothing. The outermost end does, for all of them. */
static __thread struct {
    size_t depth, count, capacity;
    struct gv_comm_operation *operations;
} group;

static void add_to_group(struct gv_comm_operation operation) {
    if (group.count == GV_MAX_GROUP_OPERATIONS) {
        gv_warn("an NCCL group has over %d calls. The rest have no operation, so later ones may meet the wrong peers.",
                GV_MAX_GROUP_OPERATIONS);
        return;
    }
    if (group.count == group.capacity) {
        GV_PROTECT_CALLER;
        size_t capacity = group.capacity ? 2 * group.capacity : 16;
        void *grown = realloc(group.operations, capacity * sizeof operation);
        if (!grown) return;
        group.operations = grown, group.capacity = capacity;
    }
    group.operations[group.count++] = operation;
}

static void clear_group(void) {
    GV_PROTECT_CALLER;
    free(group.operations);
    group.operations = NULL;
    group.count = group.capacity = 0;
}

static int64_t in_bytes(uint64_t count, int type) {
    int64_t bytes;
    if (type < 0 || type >= (int)GV_LENGTH(gv_nccl_type_bytes)) return 0;
    return __builtin_mul_overflow(count, gv_nccl_type_bytes[type], &bytes) ? 0 : bytes;
}

static uint64_t sum(const size_t *counts, int size) {
    uint64_t total = 0;
    for (int i = 0; counts && i < size; i++) total += counts[i];
    return total;
}

static enum gv_comm_outcome outcome_of(int status) {
    return status == GV_NCCL_SUCCESS ? GV_COMM_LAUNCHED : status == GV_NCCL_IN_PROGRESS ? GV_COMM_IN_PROGRESS : GV_COMM_FAILED;
}

/* Without its communicator an operation can meet no peer's, so it is left to the plugin. */
static void begin(struct gv_thread *thread, struct gv_comm_operation *operation) {
    operation->node = thread->node, operation->enter = thread->enter;
    nccl_intercepted = operation;
    if (!group.depth) gv_device_comm_begin(operation, operation->comm != 0);
}

static void finish(struct gv_thread *thread, const struct gv_comm_operation *operation, int status) {
    nccl_intercepted = NULL;
    if (!group.depth) gv_device_comm_end(outcome_of(status));
    gv_returned(thread);
    if (nccl_accepted(status)) {
        gv_operation(thread, GV_ROLE_OTHER, operation->comm, GV_PEER_NONE, 0, operation->bytes);
        if (operation->comm && group.depth) add_to_group(*operation);
        if (!operation->comm && !nccl_plugin_runs)
            gv_warn("an NCCL communicator was made by a call that gvarp does not see, such as ncclCommGrow or one through "
                    "dlsym. Its calls are counted, but not matched with their peers'.");
    }
    gv_leave(thread);
}

/* `elements` is this rank's payload, and may use `comm`. `place` is the peer's or the root's in the communicator. */
#define CALL(name, kind, place, elements, parameters, arguments)                                    \
    GV_EXPORT int name parameters {                                                                 \
        static const struct gv_function function = {#name, GV_KIND_LAUNCH, NULL};                   \
        PASS_UNLESS_TRACED(name, arguments);                                                        \
        struct nccl_comm comm = nccl_comm_of(handle, site);                                         \
        struct gv_comm_operation operation = {                                                      \
            GV_ROLE_##kind, comm.id, place, .bytes = in_bytes(elements, type), .stream = gv_stream_handle(stream)}; \
        struct gv_thread *thread = gv_enter(&function, site, comm.id, GV_PEER_NONE);                \
        if (!thread) return real arguments;                                                         \
        begin(thread, &operation);                                                                  \
        int status = real arguments;                                                                \
        finish(thread, &operation, status);                                                         \
        return status;                                                                              \
    }

#define LIST(...) __VA_ARGS__
/* A call that ends in a communicator and a stream ... */
#define PLAIN(name, role, peer, elements, parameters, arguments) \
    CALL(name, role, peer, elements, (LIST parameters, void *handle, void *stream), (LIST arguments, handle, stream))
/* ... and a collective from one buffer to another, which has a second form with a configuration. */
#define COLLECTIVE(name, root, elements, parameters, arguments)                                                        \
    PLAIN(name, COLLECTIVE, root, elements, (const void *in, void *out, size_t count, LIST parameters),                \
          (in, out, count, LIST arguments))                                                                            \
    CALL(name##Config, COLLECTIVE, root, elements,                                                                     \
         (const void *in, void *out, size_t count, LIST parameters, void *handle, void *stream, const void *config),   \
         (in, out, count, LIST arguments, handle, stream, config))

#define FOR_ALL (count * (comm.size ? comm.size : 1))

COLLECTIVE(ncclAllReduce, GV_PEER_NONE, count, (int type, int op), (type, op))
COLLECTIVE(ncclReduceScatter, GV_PEER_NONE, count, (int type, int op), (type, op))
COLLECTIVE(ncclAllGather, GV_PEER_NONE, count, (int type), (type))
COLLECTIVE(ncclAlltoAll, GV_PEER_NONE, FOR_ALL, (int type), (type))
COLLECTIVE(ncclReduce, root, count, (int type, int op, int root), (type, op, root))
COLLECTIVE(ncclBroadcast, root, count, (int type, int root), (type, root))
COLLECTIVE(ncclGather, root, count, (int type, int root), (type, root))
COLLECTIVE(ncclScatter, root, count, (int type, int root), (type, root))
PLAIN(ncclBcast, COLLECTIVE, root, count, (void *data, size_t count, int type, int root), (data, count, type, root))
PLAIN(ncclSend, SEND, peer, count, (const void *data, size_t count, int type, int peer), (data, count, type, peer))
PLAIN(ncclRecv, RECEIVE, peer, count, (void *data, size_t count, int type, int peer), (data, count, type, peer))

/* RCCL's own. Since 2.28 it spells all-to-all as NCCL does. */
#define VARYING(name)                                                                                            \
    PLAIN(name, COLLECTIVE, GV_PEER_NONE, sum(counts, comm.size),                                                \
          (const void *in, const size_t *counts, const size_t *offsets, void *out, const size_t *out_counts,     \
           const size_t *out_offsets, int type),                                                                 \
          (in, counts, offsets, out, out_counts, out_offsets, type))

PLAIN(ncclAllToAll, COLLECTIVE, GV_PEER_NONE, FOR_ALL, (const void *in, void *out, size_t count, int type), (in, out, count, type))
VARYING(ncclAllToAllv)
VARYING(ncclAlltoAllv)
CALL(ncclAllReduceWithBias, COLLECTIVE, GV_PEER_NONE, count,
     (const void *in, void *out, size_t count, int type, int op, void *handle, void *stream, const void *bias),
     (in, out, count, type, op, handle, stream, bias))

GV_EXPORT int ncclGroupStart(void) {
    PASS_UNLESS_TRACED(ncclGroupStart, ());
    int status = real();
    group.depth += nccl_accepted(status);
    return status;
}

GV_EXPORT int ncclGroupEnd(void) {
    static const struct gv_function function = {"ncclGroupEnd", GV_KIND_LAUNCH, NULL};
    PASS_UNLESS_TRACED(ncclGroupEnd, ());
    if (!group.depth || --group.depth) return real();
    struct gv_thread *thread = gv_enter(&function, site, group.count ? group.operations[0].comm : 0, GV_PEER_NONE);
    if (thread) gv_device_comm_begin(group.operations, group.count);
    int status = real();
    if (thread) {
        gv_device_comm_end(outcome_of(status));
        gv_returned(thread);
        gv_leave(thread);
    }
    clear_group();
    nccl_comms_collect();
    return status;
}

/* Ends a group without running it. */
GV_EXPORT int ncclGroupSimulateEnd(void *estimate) {
    PASS_UNLESS_TRACED(ncclGroupSimulateEnd, (estimate));
    if (group.depth && !--group.depth) clear_group();
    return real(estimate);
}
