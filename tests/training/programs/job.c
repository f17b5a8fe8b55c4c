/* One rank of an NCCL job: job SCENARIO RANK SIZE FIRST_NS FORM. Kernels run in turns of 10 ms from FIRST_NS on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#define MS 1000000
#define IN (void *)0x100
#define OUT (void *)0x200
#define STREAM (cudaStream_t)0x300
#define SAY(call) printf("-> %d\n", call)

static int rank, size;
static int64_t turn_ns;
static ncclConfig_t config = {.blocking = 1};

/* The late rank starts its kernel 5 ms after the others, and all end 1 ms after that. */
static void next_turn(int late) {
    turn_ns += 10 * MS;
    standin_schedule(turn_ns + (rank == late) * 5 * MS, turn_ns + 6 * MS);
}

static ncclComm_t join(const char *form, const char *name, int members, int place) {
    ncclUniqueId ids[2] = {0};
    ncclComm_t comm;
    for (int i = 0; i < 2; i++) strcpy(ids[i].internal, name), ids[i].internal[127] = 42;
    config.blocking = strcmp(form, "nonblocking") != 0;
    if (!strcmp(form, "plain")) SAY(ncclCommInitRank(&comm, members, ids[0], place));
    else if (!strcmp(form, "scalable")) SAY(ncclCommInitRankScalable(&comm, members, place, 2, ids, &config));
    else SAY(ncclCommInitRankConfig(&comm, members, ids[0], place, &config));
    return comm;
}

static void collectives(ncclComm_t world) {
    const size_t counts[] = {1, 2, 3, 4}, offsets[] = {0, 8, 16, 24};
    next_turn(0), SAY(ncclAllReduce(IN, OUT, 100, ncclFloat, ncclMax, world, STREAM));
    next_turn(1), SAY(ncclReduceScatter(IN, OUT, 10, ncclBfloat16, ncclSum, world, STREAM));
    next_turn(2), SAY(ncclReduce(IN, OUT, 7, ncclInt64, ncclMax, 1, world, STREAM));
    next_turn(3), SAY(ncclAllGather(IN, OUT, 9, ncclUint8, world, STREAM));
    next_turn(0), SAY(ncclAlltoAll(IN, OUT, 5, ncclFloat, world, STREAM));
    next_turn(1), SAY(ncclBroadcast(IN, OUT, 11, ncclFloat, 1, world, STREAM));
    next_turn(2), SAY(ncclBcast(OUT, 12, ncclFloat, 2, world, STREAM));
    next_turn(3), SAY(ncclGather(IN, OUT, 13, ncclFloat, 0, world, STREAM));
    next_turn(0), SAY(ncclScatter(IN, OUT, 14, ncclFloat, 0, world, STREAM));
    next_turn(1), SAY(ncclAllToAllv(IN, counts, offsets, OUT, counts, offsets, ncclFloat, world, STREAM));
    next_turn(2), SAY(ncclAlltoAllv(IN, counts, offsets, OUT, counts, offsets, ncclInt64, world, STREAM));
    next_turn(3), SAY(ncclAllReduceWithBias(IN, OUT, 15, ncclFloat, ncclSum, world, STREAM, (void *)0x400));
    SAY(ncclBroadcast(IN, OUT, 1000, ncclFloat, 99, world, STREAM));
    SAY(ncclAllGather(IN, OUT, 1000, ncclFloat, NULL, STREAM));
}

/* Ranks 2 and 0 are places 0 and 1 of one half; 3 and 1 of the other. */
static void subgroups(ncclComm_t world, const char *form) {
    ncclComm_t half, rest, pair;
    ncclResult_t state;
    int place = rank < 2, first = 0;
    if (rank != first) ncclCommShrink(world, &first, 1, &rest, &config, 0);
    ncclCommSplit(world, rank < 2 ? 0 : NCCL_SPLIT_NOCOLOR, rank, &pair, &config), ncclCommGetAsyncError(world, &state);
    ncclCommSplit(world, rank % 2, place, &half, &config), ncclCommGetAsyncError(world, &state);
    next_turn(2), ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, half, STREAM);
    next_turn(3);
    if (place) ncclRecv(OUT, 50, ncclFloat, 0, half, STREAM);
    else ncclSend(IN, 50, ncclFloat, 1, half, STREAM);
    next_turn(1);
    if (rank != first) ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, rest, STREAM);
    next_turn(0);
    if (pair) ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, pair, STREAM);

    ncclCommDestroy(half); /* the next one gets its address */
    ncclComm_t ends = rank % 3 ? NULL : join(form, "ends", 2, rank == 0);
    next_turn(3);
    if (ends) ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, ends, STREAM);

    next_turn(2);
    ncclGroupStart();
    ncclSend(IN, 20, ncclFloat, (rank + 1) % size, world, STREAM);
    ncclGroupStart();
    ncclRecv(OUT, 20, ncclFloat, (rank + size - 1) % size, world, STREAM);
    ncclGroupEnd();
    ncclGroupEnd();
}

/* One group, with a kernel for one communicator and two for the other. Each has another late rank. */
static void group(ncclComm_t world, const char *form) {
    ncclComm_t other = join(form, "other", size, rank);
    ncclGroupStart();
    next_turn(1), ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, world, STREAM);
    next_turn(0);
    for (int i = 0; i < 3; i++) ncclAllReduce(IN, OUT, 2, ncclFloat, ncclSum, other, (cudaStream_t)0x400);
    ncclGroupEnd();
}

/* Rank 1 never comes to the fourth all-reduce, so that the others' fourth and all behind it stay unfinished. */
static void hang(ncclComm_t world, const char *form) {
    ncclComm_t unused = join(form, "unused", size, rank);
    for (int i = 0; i < 3; i++) next_turn(0), ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, world, STREAM);
    ncclBroadcast(IN, OUT, 1, ncclFloat, 99, world, STREAM); /* NCCL refuses it */
    standin_schedule(0, 0);
    if (rank != 1) ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, world, STREAM), standin_schedule(0, 0);
    if (rank != 1) ncclRecv(OUT, 1, ncclFloat, 1, world, STREAM);
    ncclCommDestroy(unused);
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    const char *scenario = argv[1], *form = argv[5];
    rank = atoi(argv[2]), size = atoi(argv[3]), turn_ns = atoll(argv[4]);
    if (!strcmp(scenario, "two_gpus")) {
        ncclComm_t own[2] = {join(form, "world", 2 * size, 2 * rank), join(form, "world", 2 * size, 2 * rank + 1)};
        for (int turn = 0; turn < 2; turn++) {
            next_turn(turn), ncclGroupStart();
            for (int gpu = 0; gpu < 2; gpu++) ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, own[gpu], STREAM);
            ncclGroupEnd();
        }
        return 0;
    }
    ncclComm_t world = join(form, "world", size, rank);
    if (!strcmp(scenario, "collectives")) collectives(world);
    if (!strcmp(scenario, "subgroups")) subgroups(world, form);
    if (!strcmp(scenario, "group")) group(world, form);
    if (!strcmp(scenario, "hang")) hang(world, form);
    for (int turn = 0; !strcmp(scenario, "steps") && turn < 20; turn++)
        next_turn(1), ncclAllReduce(IN, OUT, 100, ncclFloat, ncclSum, world, STREAM);
    for (int turn = 0; !strcmp(scenario, "broadcasts") && turn < 2; turn++) {
        next_turn(1), ncclAllReduce(IN, OUT, 1, ncclFloat, ncclSum, world, STREAM);
        next_turn(0);
        if (turn) standin_schedule(0, 0); /* the last one never ends */
        ncclBroadcast(IN, OUT, 2, ncclFloat, 0, world, STREAM);
    }
    for (int turn = 0; !strcmp(scenario, "graph") && turn < 20; turn++) next_turn(2), standin_replay();
    return ncclCommDestroy(world);
}
