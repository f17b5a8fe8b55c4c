/* Moves no data. It prints each call's arguments, launches kernels where NCCL would, and tells the profiler plugin. */
#include "standin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nccl/abi.h"

#define TASKS_PER_KERNEL 2

void gvarp_standin_kernel(const char *name, void *stream, int64_t start_ns, int64_t end_ns) __attribute__((weak));

struct ncclComm {
    int size, place, blocking, task_count;
    uint64_t hash;
    void *context;
    int64_t start_ns, end_ns;
    cudaStream_t stream;
    struct task {
        const char *kernel;
        int peer;
        void *message_event;
    } tasks[16];
};

static int depth, due_count, in_progress;
static ncclComm_t due[4];
static int64_t next_start_ns, next_end_ns;
static ncclComm_t *unwritten, made;
static struct gv_nccl_profiler *profiler;
static int wanted_events;

static void *start_event(ncclComm_t comm, struct gv_nccl_event event) {
    void *handle = NULL;
    if (wanted_events & event.type) profiler->start_event(comm->context, &handle, &event);
    return handle;
}

static void stop_event(void *handle) {
    if (handle) profiler->stop_event(handle);
}

/* The last communicator of a group goes first. Its kernels share its time evenly. */
static void *launch_due(void *unused) {
    while (due_count) {
        ncclComm_t comm = due[--due_count];
        int kernels = (comm->task_count + TASKS_PER_KERNEL - 1) / TASKS_PER_KERNEL;
        int64_t each_ns = (comm->end_ns - comm->start_ns) / kernels, start_ns = comm->start_ns;
        for (int i = 0; i < comm->task_count; i++) {
            struct task *task = &comm->tasks[i];
            if (i % TASKS_PER_KERNEL == 0) {
                bool announced = !strstr(task->kernel, "Broadcast"); /* as from NCCL 2.29.2 on */
                void *event = announced ? start_event(comm, (struct gv_nccl_event){.type = GV_NCCL_PROFILE_KERNEL_LAUNCH}) : NULL;
                if (gvarp_standin_kernel) gvarp_standin_kernel(task->kernel, comm->stream, start_ns, start_ns + each_ns);
                start_ns += each_ns;
                stop_event(event);
            }
            stop_event(start_event(comm, (struct gv_nccl_event){GV_NCCL_PROFILE_P2P, task->message_event, .scheduled_message.peer = task->peer}));
        }
        comm->task_count = 0;
    }
    return unused;
}

/* A communicator that does not block launches from a new thread, after the call has returned. */
static void progress(void) {
    pthread_t thread;
    if (in_progress && !pthread_create(&thread, NULL, launch_due, NULL)) pthread_join(thread, NULL);
    in_progress = 0;
}

void standin_schedule(int64_t start_ns, int64_t end_ns) {
    progress();
    next_start_ns = start_ns, next_end_ns = end_ns;
}

void standin_replay(void) {
    if (gvarp_standin_kernel) gvarp_standin_kernel("ncclDevKernel_AllReduce", NULL, next_start_ns, next_end_ns);
}

static ncclComm_t make(int size, int place, uint64_t hash, int blocking) {
    ncclComm_t comm = malloc(sizeof *comm);
    *comm = (struct ncclComm){size, place, blocking, .hash = hash};
    void *plugin = getenv("NCCL_PROFILER_PLUGIN") ? dlopen(getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW) : NULL;
    if (plugin && (profiler = dlsym(plugin, "ncclProfiler_v5"))) profiler->init(&comm->context, hash, &wanted_events, NULL, 1, size, place, NULL);
    return comm;
}

ncclResult_t ncclCommInitRank(ncclComm_t *result, int size, ncclUniqueId id, int place) {
    printf("init %d of %d, %s %d\n", place, size, id.internal, id.internal[127]);
    *result = make(size, place, id.internal[0], 1);
    return ncclSuccess;
}

/* Like NCCL, these reach other exported functions, and so the tracer, again. */
ncclResult_t ncclCommInitRankConfig(ncclComm_t *result, int size, ncclUniqueId id, int place, ncclConfig_t *config) {
    ncclCommInitRank(result, size, id, place);
    (*result)->blocking = config->blocking;
    return config->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *result, int size, int place, int count, ncclUniqueId *ids, ncclConfig_t *config) {
    return ncclCommInitRankConfig(result, size, ids[count - 1], place, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t *results, int size, const int *devices) {
    for (int place = 0; !devices && place < size; place++) results[place] = make(size, place, 1, 1);
    return ncclSuccess;
}

/* It takes every colour to have two members, with their places as keys. */
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *result, ncclConfig_t *config) {
    static int splits;
    printf("split of %d by %d\n", parent->size, color);
    splits += color == NCCL_SPLIT_NOCOLOR;
    *result = NULL;
    made = color == NCCL_SPLIT_NOCOLOR ? NULL : make(2, key, 100 * parent->hash + 10 * ++splits + color, config->blocking);
    if (config->blocking) *result = made;
    else unwritten = result;
    return config->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *result, ncclConfig_t *config, int flags) {
    printf("shrink %d %d\n", config->blocking, flags);
    *result = make(parent->size - count, parent->place - (excluded[0] < parent->place), ~parent->hash, config->blocking);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    if (comm && unwritten) *unwritten = made;
    unwritten = NULL;
    return *state = ncclSuccess;
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int *size) { return *size = comm->size, ncclSuccess; }
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int *place) { return *place = comm->place, ncclSuccess; }
ncclResult_t ncclGroupStart(void) { return depth++, ncclSuccess; }

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    progress();
    if (comm->context) profiler->finalize(comm->context);
    return free(comm), ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    if (--depth || !due_count) return ncclSuccess;
    if ((in_progress = !due[0]->blocking)) return ncclInProgress;
    return launch_due(NULL), ncclSuccess;
}

static ncclResult_t enqueue(const char *function, const char *kernel, BUFFERS, int op, int peer, ON) {
    printf("%s %p %p %zu %d %d %d %p\n", kernel, in, out, count, type, op, peer, (void *)stream);
    if (!comm || peer >= comm->size) return ncclInvalidArgument;
    ncclGroupStart();
    const char *type_name = type == ncclFloat ? "ncclFloat32" : type == ncclInt64 ? "ncclInt64" : type == ncclBfloat16 ? "ncclBfloat16" : "Unknown";
    struct gv_nccl_event message = {GV_NCCL_PROFILE_P2P_API, .message = {function, count, type_name, stream, false}};
    struct gv_nccl_event collective = {GV_NCCL_PROFILE_COLL_API, .collective = {function, count, type_name, peer, stream, false}};
    bool is_message = !strcmp(function, "Send") || !strcmp(function, "Recv");
    void *event = start_event(comm, is_message ? message : collective);
    stop_event(event);
    if (!comm->task_count) due[due_count++] = comm;
    comm->tasks[comm->task_count++] = (struct task){kernel, peer, is_message ? event : NULL};
    comm->stream = stream, comm->start_ns = next_start_ns, comm->end_ns = next_end_ns;
    return ncclGroupEnd();
}

#define RUN(function, kernel, op, peer) { return enqueue(#function, "ncclDevKernel_" #kernel, in, out, count, type, op, peer, comm, stream); }
ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, ON) RUN(AllReduce, AllReduce, op, 0)
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, ON) RUN(ReduceScatter, ReduceScatter, op, 0)
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, ON) RUN(Reduce, Reduce, op, root)
ncclResult_t ncclAllGather(BUFFERS, ON) RUN(AllGather, AllGather, 0, 0)
ncclResult_t ncclAlltoAll(BUFFERS, ON) RUN(AlltoAll, SendRecv, 0, 0)
ncclResult_t ncclBroadcast(BUFFERS, int root, ON) RUN(Broadcast, Broadcast, 0, root)
ncclResult_t ncclGather(BUFFERS, int root, ON) RUN(Gather, SendRecv, 0, root)
ncclResult_t ncclScatter(BUFFERS, int root, ON) RUN(Scatter, SendRecv, 0, root)

ncclResult_t ncclAllReduceWithBias(BUFFERS, ncclRedOp_t op, ON, const void *bias) {
    printf("bias %p\n", bias);
    return ncclAllReduce(in, out, count, type, op, comm, stream);
}

ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ON) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ON) {
    return enqueue("Send", "ncclDevKernel_SendRecv", data, NULL, count, type, 0, peer, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ON) {
    return enqueue("Recv", "ncclDevKernel_SendRecv", NULL, data, count, type, 0, peer, comm, stream);
}

ncclResult_t ncclAllToAllv(const void *in, const size_t *counts, const size_t *offsets, void *out, const size_t *out_counts,
                           const size_t *out_offsets, ncclDataType_t type, ON) {
    ncclGroupStart();
    for (int peer = 0; peer < comm->size; peer++) {
        ncclSend((const char *)in + offsets[peer], counts[peer], type, peer, comm, stream);
        ncclRecv((char *)out + out_offsets[peer], out_counts[peer], type, peer, comm, stream);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclAlltoAllv(const void *in, const size_t *counts, const size_t *offsets, void *out, const size_t *out_counts,
                           const size_t *out_offsets, ncclDataType_t type, ON) {
    return ncclAllToAllv(in, counts, offsets, out, out_counts, out_offsets, type, comm, stream);
}
