/* The stand-in for NCCL. With REAL_HEADER, NCCL's own types and prototypes check ours. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef REAL_HEADER
#include <nccl.h>
#else
typedef struct ncclComm *ncclComm_t;
typedef struct { char internal[128]; } ncclUniqueId;
typedef struct { int blocking; } ncclConfig_t;
typedef struct stream *cudaStream_t;
typedef enum { ncclSuccess = 0, ncclInvalidArgument = 4, ncclInProgress = 7 } ncclResult_t;
typedef enum { ncclUint8 = 1, ncclInt64 = 4, ncclFloat = 7, ncclBfloat16 = 9 } ncclDataType_t;
typedef enum { ncclSum = 0, ncclMax = 2 } ncclRedOp_t;
#define NCCL_SPLIT_NOCOLOR -1
#endif

#define BUFFERS const void *in, void *out, size_t count, ncclDataType_t type
#define ON ncclComm_t comm, cudaStream_t stream

ncclResult_t ncclCommInitRank(ncclComm_t *, int, ncclUniqueId, int);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *, int, int, int, ncclUniqueId *, ncclConfig_t *);
ncclResult_t ncclCommInitAll(ncclComm_t *, int, const int *);
ncclResult_t ncclCommSplit(ncclComm_t, int, int, ncclComm_t *, ncclConfig_t *);
ncclResult_t ncclCommShrink(ncclComm_t, int *, int, ncclComm_t *, ncclConfig_t *, int);
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *);
ncclResult_t ncclCommDestroy(ncclComm_t);
ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, ON);
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, ON);
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, ON);
ncclResult_t ncclAllGather(BUFFERS, ON);
ncclResult_t ncclAlltoAll(BUFFERS, ON);
ncclResult_t ncclBroadcast(BUFFERS, int root, ON);
ncclResult_t ncclGather(BUFFERS, int root, ON);
ncclResult_t ncclScatter(BUFFERS, int root, ON);
ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ON);
ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ON);
ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ON);
/* These three are RCCL's. */
ncclResult_t ncclAllToAllv(const void *, const size_t *, const size_t *, void *, const size_t *, const size_t *,
                           ncclDataType_t type, ON);
__typeof__(ncclAllToAllv) ncclAlltoAllv;
ncclResult_t ncclAllReduceWithBias(BUFFERS, ncclRedOp_t op, ON, const void *bias);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* When the next kernel runs. */
void standin_schedule(int64_t start_ns, int64_t end_ns);
/* Runs an all-reduce kernel outside any call, as a CUDA graph does. */
void standin_replay(void);
