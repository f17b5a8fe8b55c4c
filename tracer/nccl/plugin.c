/* NCCL's profiler plugin. It reaches an NCCL that is linked statically or opened by handle, and tells which communicator
 * a kernel serves. Its events are all on the host, so NCCL's kernels and proxy threads run as they do without it. */
#include "nccl/plugin.h"

#include <stdlib.h>
#include <string.h>

#include "core/calls.h"
#include "nccl/comms.h"

/* An event's handle is one of these, plus for a message its operation's number shifted by the bits. */
enum { CALL_EVENT = 1, LAUNCH_EVENT = 2, HANDLE_BITS = 2 };

struct context {
    uint64_t key;
    int size, place;
    _Atomic int32_t id; /* in the trace; 0 until it is known whether the calls are intercepted */
};

static const struct call {
    struct gv_function function;
    enum gv_role role;
    bool has_root;
} calls[] = {
#define CALL(name, role, has_root) {{"nccl" #name, GV_KIND_LAUNCH, NULL}, GV_ROLE_##role, has_root}
    CALL(AllReduce, COLLECTIVE, false), CALL(AllGather, COLLECTIVE, false), CALL(ReduceScatter, COLLECTIVE, false),
    CALL(AlltoAll, COLLECTIVE, false),  CALL(Broadcast, COLLECTIVE, true),  CALL(Reduce, COLLECTIVE, true),
    CALL(Gather, COLLECTIVE, true),     CALL(Scatter, COLLECTIVE, true),    CALL(Send, SEND, false),
    CALL(Recv, RECEIVE, false),
};

__thread const struct gv_comm_operation *nccl_intercepted;
_Atomic bool nccl_setup_intercepted, nccl_plugin_runs;

static const struct call *call_named(const char *name) {
    for (size_t i = 0; name && i < GV_LENGTH(calls); i++)
        if (!strcmp(calls[i].function.name + strlen("nccl"), name)) return &calls[i];
    return NULL;
}

/* A type is named for its bits, like ncclFloat32 or ncclFloat8e4m3. The one that NCCL leaves unnamed is ncclUint8. */
static int64_t type_bytes(const char *name) {
    int bits = 0;
    for (name = name ? strpbrk(name, "123456789") : NULL; name && *name >= '0' && *name <= '9'; name++) bits = 10 * bits + *name - '0';
    return bits ? bits / 8 : 1;
}

static int init(void **result, uint64_t hash, int *wanted_events, const char *name, int hosts, int size, int place, void *logger) {
    (void)name, (void)hosts, (void)logger;
    GV_PROTECT_CALLER;
    struct context *context = *result = gv_device_wanted() ? calloc(1, sizeof *context) : NULL;
    if (!context) return GV_NCCL_SUCCESS;
    nccl_plugin_runs = true;
    *wanted_events = GV_NCCL_PROFILE_COLL_API | GV_NCCL_PROFILE_P2P_API | GV_NCCL_PROFILE_P2P | GV_NCCL_PROFILE_KERNEL_LAUNCH;
    *context = (struct context){nccl_comm_reported(hash, size, place, !nccl_setup_intercepted), size, place, 0};
    if (!nccl_setup_intercepted) context->id = nccl_define_comm(context->key, size, place);
    return GV_NCCL_SUCCESS;
}

/* Returns the event's handle. */
static uintptr_t on_call(struct context *context, const struct gv_nccl_event *event) {
    if (nccl_intercepted && nccl_intercepted->comm) {
        context->id = nccl_intercepted->comm;
        return 0;
    }
    bool is_collective = event->type == GV_NCCL_PROFILE_COLL_API;
    const struct call *call = call_named(event->message.function);
    if (!call) return 0;
    if (!context->id) context->id = nccl_define_comm(context->key, context->size, context->place);
    /* Inside an MPI call there is no thread, and the operation is that call's. */
    struct gv_thread *thread = nccl_intercepted ? gv_self : gv_enter(&call->function, __builtin_return_address(0), context->id, GV_PEER_NONE);
    if (!thread) return 0;
    struct gv_comm_operation operation = {
        call->role, context->id, !is_collective ? GV_PEER_ANY : call->has_root ? event->collective.root : GV_PEER_NONE, thread->node,
        thread->enter, event->message.count * type_bytes(event->message.type),
        gv_stream_handle(is_collective ? event->collective.stream : event->message.stream), -1};
    bool captured = is_collective ? event->collective.captured : event->message.captured;
    uint64_t number = captured ? 0 : gv_device_comm_enqueue(&operation);
    if (!nccl_intercepted) {
        gv_returned(thread);
        gv_operation(thread, GV_ROLE_OTHER, context->id, GV_PEER_NONE, 0, operation.bytes);
        gv_leave(thread);
    }
    return number ? number << HANDLE_BITS | CALL_EVENT : 0;
}

static int start_event(void *given, void **handle, const struct gv_nccl_event *event) {
    struct context *context = given;
    *handle = NULL;
    if (!context || !gv_tracing()) return GV_NCCL_SUCCESS;
    if (event->type == GV_NCCL_PROFILE_COLL_API || event->type == GV_NCCL_PROFILE_P2P_API) {
        *handle = (void *)on_call(context, event);
    } else if (event->type == GV_NCCL_PROFILE_KERNEL_LAUNCH && context->id) {
        gv_device_comm_launching(context->id);
        *handle = (void *)LAUNCH_EVENT;
    } else if (event->type == GV_NCCL_PROFILE_P2P && event->parent) {
        gv_device_comm_peer((uintptr_t)event->parent >> HANDLE_BITS, event->scheduled_message.peer);
    }
    return GV_NCCL_SUCCESS;
}

static int stop_event(void *handle) {
    if (handle == (void *)LAUNCH_EVENT) gv_device_comm_launched();
    return GV_NCCL_SUCCESS;
}

static int record_state(void *handle, int state, void *arguments) {
    (void)handle, (void)state, (void)arguments;
    return GV_NCCL_SUCCESS;
}

static int finalize(void *context) {
    free(context);
    return GV_NCCL_SUCCESS;
}

/* plugins/nccl.c calls it. */
GV_EXPORT void gvarp_nccl_profiler(struct gv_nccl_profiler *profiler) {
    *profiler = (struct gv_nccl_profiler){"gvarp", init, start_event, stop_event, record_state, finalize};
}
