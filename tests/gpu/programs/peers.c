/* peers MODE SECONDS: steps of short kernels on a real GPU, through CUDA's driver.
 *
 * value, event   Ranks 0 and 1 take turns, and rank 1's kernel is slower in the middle third. Rank 0's stream waits for it
 *                through a value in shared memory, or through an event of rank 1.
 * host           One rank, whose stream waits for a host function that is slower in the middle third.
 * plain, graph   One rank, with single launches or a graph.
 * stall          One rank, whose last kernel waits for SECONDS behind a hundred finished ones.
 * load           Keeps the GPU busy. */
#include <cuda.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OK(call) for (CUresult result = call; result;) fprintf(stderr, "%s: %d\n", #call, result), exit(1)
#define KERNEL(name) \
    ".visible .entry " name "(.param .u32 us) { .reg .u32 n; .reg .u64 now, end; .reg .pred early;\n" \
    "ld.param.u32 n, [us]; mov.u64 end, %globaltimer; mad.wide.u32 end, n, 1000, end;\n" \
    "again: mov.u64 now, %globaltimer; setp.lt.u64 early, now, end; @early bra again; ret; }\n"

static const char ptx[] = ".version 7.0\n.target sm_70\n.address_size 64\n" KERNEL("produce") KERNEL("consume");
static CUfunction produce, consume;
static CUstream stream;
static double start_s, seconds;
static struct shared {
    _Atomic unsigned value, produced, consumed, ended;
    CUipcEventHandle event;
} *shared;
static CUdeviceptr value;

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static int third(void) { return 3 * (now_s() - start_s) / seconds; }

static void launch(CUfunction kernel, unsigned us, int times) {
    while (times--) OK(cuLaunchKernel(kernel, 132, 1, 1, 128, 1, 1, 0, stream, (void *[]){&us}, NULL));
}

static void producer(int by_event) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    OK(cuIpcGetEventHandle(&shared->event, event));
    for (unsigned step = 1; third() < 3; step++) {
        launch(produce, third() == 1 ? 8000 : 4000, 1);
        OK(by_event ? cuEventRecord(event, stream) : cuStreamWriteValue32(stream, value, step, 0));
        shared->produced = step;
        OK(cuStreamSynchronize(stream));
        while (shared->consumed != step) continue;
        if (step == 1) start_s = now_s();
    }
    shared->ended = 1;
}

static void consumer(int by_event) {
    CUevent event = NULL;
    for (unsigned step = 1;; step++) {
        while (shared->produced != step)
            if (shared->ended) return;
        if (by_event && !event) OK(cuIpcOpenEventHandle(&event, shared->event));
        OK(by_event ? cuStreamWaitEvent(stream, event, 0) : cuStreamWaitValue32(stream, value, step, CU_STREAM_WAIT_VALUE_GEQ));
        launch(consume, 200, 4);
        OK(cuStreamSynchronize(stream));
        shared->consumed = step;
    }
}

static void doze(void *unused) { usleep(third() == 1 ? 8000 : 2000); }

static void alone(const char *mode) {
    CUgraph graph;
    CUgraphExec executable = NULL;
    if (!strcmp(mode, "graph")) {
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        launch(produce, 150, 40);
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    }
    while (third() < 3) {
        if (!strcmp(mode, "host")) OK(cuLaunchHostFunc(stream, doze, NULL));
        if (executable) OK(cuGraphLaunch(executable, stream));
        else launch(produce, strcmp(mode, "load") ? 150 : 1000, 40);
        OK(cuStreamSynchronize(stream));
    }
}

static void stall(void) {
    for (int i = 0; i < 100; i++) {
        launch(produce, 20, 1);
        OK(cuStreamSynchronize(stream));
    }
    OK(cuStreamWaitValue32(stream, value, 1, CU_STREAM_WAIT_VALUE_GEQ));
    launch(consume, 20, 1);
    usleep(seconds * 1e6);
    shared->value = 1;
    OK(cuStreamSynchronize(stream));
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    int paired = !strcmp(mode, "value") || !strcmp(mode, "event"), fd = paired ? open(argv[3], O_RDWR | O_CREAT, 0600) : -1;
    if (paired && ftruncate(fd, 4096)) return perror(argv[3]), 1;
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | (paired ? 0 : MAP_ANONYMOUS), fd, 0);
    CUcontext context;
    CUmodule module;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&produce, module, "produce"));
    OK(cuModuleGetFunction(&consume, module, "consume"));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    if (!strcmp(mode, "value") || !strcmp(mode, "stall")) {
        OK(cuMemHostRegister(shared, 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
        OK(cuMemHostGetDevicePointer(&value, shared, 0));
    }
    seconds = atof(argv[2]), start_s = now_s();
    if (paired) (atoi(getenv("RANK")) ? producer : consumer)(!strcmp(mode, "event"));
    else if (!strcmp(mode, "stall")) stall();
    else alone(mode);
}
