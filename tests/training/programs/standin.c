/* Moves no data. It prints each call's arguments, and launches kernels where NCCL would. */
#include "standin.h"

#include <stdio.h>
#include <stdlib.h>

void gvarp_standin_kernel(const char *name, int64_t start_ns, int64_t end_ns) __attribute__((weak));

struct ncclComm {
    int size, place;
};

static int depth;
static const char *due;
static int64_t next_start_ns, next_end_ns;
static ncclComm_t *unwritten, made;

void standin_schedule(int64_t start_ns, int64_t end_ns) { next_start_ns = start_ns, next_end_ns = end_ns; }

void standin_replay(void) {
    if (gvarp_standin_kernel) gvarp_standin_kernel("ncclDevKernel_AllReduce", next_start_ns, next_end_ns);
}

static ncclComm_t make(int size, int place) {
    ncclComm_t comm = malloc(sizeof *comm);
    *comm = (struct ncclComm){size, place};
    return comm;
}

ncclResult_t ncclCommInitRank(ncclComm_t *result, int size, ncclUniqueId id, int place) {
    printf("init %d of %d, %s %d\n", place, size, id.internal, id.internal[127]);
    *result = make(size, place);
    return ncclSuccess;
}

/* Like NCCL, these reach other exported functions, and so the tracer, again. */
ncclResult_t ncclCommInitRankConfig(ncclComm_t *result, int size, ncclUniqueId id, int place, ncclConfig_t *config) {
    ncclCommInitRank(result, size, id, place);
    return config->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *result, int size, int place, int count, ncclUniqueId *ids, ncclConfig_t *config) {
    return ncclCommInitRankConfig(result, size, ids[count - 1], place, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t *results, int size, const int *devices) {
    for (int place = 0; !devices && place < size; place++) results[place] = make(size, place);
    return ncclSuccess;
}

/* It takes every colour to have two members, with their places as keys. */
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *result, ncclConfig_t *config) {
    printf("split of %d by %d\n", parent->size, color);
    *result = NULL;
    made = color == NCCL_SPLIT_NOCOLOR ? NULL : make(2, key);
    if (config->blocking) *result = made;
    else unwritten = result;
    return config->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *result, ncclConfig_t *config, int flags) {
    printf("shrink %d %d\n", config->blocking, flags);
    *result = make(parent->size - count, parent->place - (excluded[0] < parent->place));
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    if (comm && unwritten) *unwritten = made;
    unwritten = NULL;
    return *state = ncclSuccess;
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int *size) { return *size = comm->size, ncclSuccess; }
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int *place) { return *place = comm->place, ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return free(comm), ncclSuccess; }
ncclResult_t ncclGroupStart(void) { return depth++, ncclSuccess; }

ncclResult_t ncclGroupEnd(void) {
    if (--depth || !due) return ncclSuccess;
    if (gvarp_standin_kernel) gvarp_standin_kernel(due, next_start_ns, next_end_ns);
    due = NULL;
    return ncclSuccess;
}

static ncclResult_t enqueue(const char *kernel, BUFFERS, int op, int peer, ON) {
    printf("%s %p %p %zu %d %d %d %p\n", kernel, in, out, count, type, op, peer, (void *)stream);
    if (!comm || peer >= comm->size) return ncclInvalidArgument;
    ncclGroupStart();
    due = kernel;
    return ncclGroupEnd();
}

#define RUN(kernel, op, peer) { return enqueue("ncclDevKernel_" #kernel, in, out, count, type, op, peer, comm, stream); }
ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, ON) RUN(AllReduce, op, 0)
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, ON) RUN(ReduceScatter, op, 0)
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, ON) RUN(Reduce, op, root)
ncclResult_t ncclAllGather(BUFFERS, ON) RUN(AllGather, 0, 0)
ncclResult_t ncclAlltoAll(BUFFERS, ON) RUN(SendRecv, 0, 0)
ncclResult_t ncclBroadcast(BUFFERS, int root, ON) RUN(Broadcast, 0, root)
ncclResult_t ncclGather(BUFFERS, int root, ON) RUN(SendRecv, 0, root)
ncclResult_t ncclScatter(BUFFERS, int root, ON) RUN(SendRecv, 0, root)

ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ON) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ON) {
    return enqueue("ncclDevKernel_SendRecv", data, NULL, count, type, 0, peer, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ON) {
    return enqueue("ncclDevKernel_SendRecv", NULL, data, count, type, 0, peer, comm, stream);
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
