/* Plays the scenario that its argument names against the stand-in driver. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standin.h"
#ifdef WITH_MPI
#include <mpi.h>
#endif

/* It starts 1 ms from now, and runs for 5 us. */
static void ran(uint32_t id, const char *name) {
    uint64_t start = standin_now() + 1000000;
    RECORD(Kernel, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = start, .end = start + 5000, .streamId = 7, .correlationId = id,
           .name = name, .gridX = 1, .gridY = 2, .gridZ = 3, .blockX = 4, .blockY = 5, .blockZ = 6, .contextId = 9);
}

/* Named like a function of the static runtime. */
static uint32_t libcudart_static_0a1b(const char *name) { return CALL(cuLaunchKernel, name, .f = KERNEL_HANDLE); }

static void launch(const char *name) { ran(libcudart_static_0a1b(name), name); }

#define COPIED(type, activity, id, direction, from, to) \
    RECORD(type, .kind = CUPTI_ACTIVITY_KIND_##activity, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_##direction, .bytes = 4096, .streamId = 8, \
           .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_##from, .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_##to, .correlationId = id, \
           .start = standin_now(), .end = standin_now() + 1000000000)
#define COPY(...) COPIED(CUpti_ActivityMemcpy6, MEMCPY, CALL(cuMemcpyAsync, NULL, .ByteCount = 4096), __VA_ARGS__)

static void kernels(void) {
    char name[8] = "first";
    ran(CALL(cuLaunchKernel, name, 0), "first");
    ran(CALL(cuLaunchKernel, strcpy(name, "second"), 0), "second"); /* at the same address */
    launch("_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE");
    uint32_t graph = CALL(cuGraphLaunch, NULL, 0);
    for (int i = 0; i < 3; i++) ran(graph, "in_graph");
    ran(12345, "never_launched");
    launch("_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEv"), launch("my_exchange");
}

static void copies(void) {
    COPY(HTOD, PAGEABLE, DEVICE), COPY(HTOA, PINNED, ARRAY), COPY(DTOH, DEVICE, PINNED), COPY(ATOH, ARRAY, PAGEABLE);
    COPY(DTOD, DEVICE, DEVICE), COPY(ATOA, ARRAY, ARRAY), COPY(ATOD, ARRAY, MANAGED), COPY(DTOA, MANAGED_STATIC, ARRAY);
    COPY(HTOH, PINNED, PAGEABLE), COPY(UNKNOWN, UNKNOWN, UNKNOWN);
    COPIED(CUpti_ActivityMemcpyPtoP4, MEMCPY2, CALL(cuMemcpyPeer, NULL, .ByteCount = 4096), PTOP, DEVICE, DEVICE);
    RECORD(CUpti_ActivityMemset4, .kind = CUPTI_ACTIVITY_KIND_MEMSET, .value = 0x01010101, .bytes = 4096, .streamId = 8,
           .correlationId = CALL(cuMemsetD8_v2, NULL, .N = 4096), .start = standin_now(), .end = standin_now() + 1000000000);
}

/* Every call that the headers know, each copy with 24 bytes. */
static void every_call(void) {
    static const uint64_t zeros[64];
    CUDA_MEMCPY2D plane = {.WidthInBytes = 8, .Height = 3};
    CUDA_MEMCPY3D box = {.WidthInBytes = 4, .Height = 3, .Depth = 2};
    CUDA_MEMCPY3D_PEER peer_box = {.WidthInBytes = 4, .Height = 3, .Depth = 2};
    size_t sizes[] = {20, 4};
#include "every_call.h"
}

static void parameters(void) {
    struct {
        int64_t first[2];
        int second;
    } values = {{5, 6}, 7};
    size_t bytes = 20;
    void *pointers[] = {values.first, &values.second, NULL};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &values, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    ran(CALL(cuLaunchKernel, "one", .f = KERNEL_HANDLE, .kernelParams = pointers), "one");
    ran(CALL(cuLaunchKernelEx, "one", .f = FUNCTION_HANDLE, .kernelParams = pointers), "one");
    ran(CALL(cuLaunchCooperativeKernel, "one", .f = KERNEL_HANDLE, .kernelParams = pointers), "one");
    ran(CALL(cuLaunchKernel, "one", .f = KERNEL_HANDLE, .extra = extra), "one");
    ran(CALL(cuLaunchKernelEx_ptsz, "one", .f = KERNEL_HANDLE, .extra = extra), "one");
    ran(CALL(cuGraphLaunch, NULL, 0), "one");
    for (int i = 0; i < 3; i++, values.first[0]++, values.first[1] += i / 2)
        ran(CALL(cuLaunchKernel, "two", .f = KERNEL_HANDLE, .kernelParams = pointers), "two");
    static const char *const names[] = {"none", "stale", "unlisted", "caf\xc3\xa9 \"\xf0\x9f\x98\x80\""};
    for (int i = 0; i < 4; i++) ran(CALL(cuLaunchKernel, names[i], .f = KERNEL_HANDLE, .kernelParams = pointers), names[i]);
}

static void waits(void) {
    standin_result = CUDA_ERROR_NOT_READY;
    for (int i = 0; i < 1000; i++) CALL(cuStreamQuery, NULL, 0);
    standin_result = CUDA_SUCCESS;
    CALL(cuStreamQuery, NULL, 0);
    CALL(cuEventSynchronize, NULL, 0);
}

#define ONE (CUstream)0x100
#define TWO (CUstream)0x200

/* A kernel's name is the state that it should get. */
static void launch_on(CUstream stream, const char *state) { ran(CALL(cuLaunchKernel, state, .hStream = stream), state); }

static void graph_on(CUstream stream, const char *state) { ran(CALL(cuGraphLaunch, NULL, .hStream = stream), state); }

static void holds(void) {
    CALL(cuStreamWaitEvent, NULL, .hStream = ONE), launch_on(ONE, "FREE"), graph_on(ONE, "GRAPH");
    CALL(cuStreamWaitValue32_v2, NULL, .stream = ONE);
    launch_on(TWO, "UNKNOWN"), launch_on(TWO, "FREE");
    CALL(cuStreamWaitEvent, NULL, .hStream = TWO), launch_on(TWO, "WAITED"); /* the event may lie behind the value */
    launch_on(ONE, "WAITED"), launch_on(ONE, "FREE"), graph_on(ONE, "GRAPH");
    CALL(cuStreamWaitValue64_v2_ptsz, NULL, .stream = NULL), launch_on(NULL, "WAITED");
    CALL(cuStreamBatchMemOp_v2, NULL, .stream = ONE), graph_on(ONE, "WAITED");
    CALL(cuStreamAddCallback, NULL, .hStream = ONE), launch_on(ONE, "WAITED");
    CALL(cuWaitExternalSemaphoresAsync, NULL, .stream = ONE), launch_on(ONE, "WAITED");
    CALL(cuMemPrefetchAsync_v2, NULL, .hStream = ONE), launch_on(ONE, "UNKNOWN");
    CALL(cuLaunchHostFunc, NULL, .hStream = ONE);
    ran(CALL(cuLaunchKernelEx, "WAITED", .config = &(CUlaunchConfig){.hStream = ONE}), "WAITED");
#include "every_stream.h"

    CALL(cuStreamBeginCapture_v2, NULL, .hStream = TWO), CALL(cuLaunchHostFunc, NULL, .hStream = TWO);
    CALL(cuStreamEndCapture, NULL, .hStream = TWO);
    launch_on(ONE, "UNKNOWN"), launch_on(ONE, "FREE"), graph_on(ONE, "UNKNOWN");
}

static void other_process(void) {
    CALL(cuIpcOpenEventHandle, NULL, 0), launch_on(ONE, "FREE");
    CALL(cuStreamWaitEvent, NULL, .hStream = ONE), launch_on(ONE, "WAITED"), launch_on(ONE, "FREE");
}

static void other_gpu(void) {
    launch_on(NULL, "FREE");
    standin_context = (CUcontext)16, CALL(cuStreamWaitEvent, NULL, .hStream = NULL);
    standin_context = (CUcontext)8, launch_on(NULL, "UNKNOWN");
    standin_context = (CUcontext)16, launch_on(NULL, "WAITED");
}

static void *allocate(void *unused) { return CALL(cuMemAlloc_v2, NULL, 0), unused; }

static void allocations(void) {
    pthread_t proxy;
    allocate(NULL), CALL(cuMemHostAlloc, NULL, 0), CALL(cuMemMap, NULL, 0);
    pthread_create(&proxy, NULL, allocate, NULL), pthread_join(proxy, NULL);
}

static void copy_and_launch(void) {
    COPY(DTOH, DEVICE, PINNED);
    launch("inner");
}

static void nested(void) {
    standin_inside = copy_and_launch;
    CALL(cuMemcpy, NULL, .ByteCount = 1);
}

static void losses(void) {
    launch("finished");
    RECORD(Kernel, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = standin_now(), .name = "running");
    RECORD(Kernel, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "queued");
    standin_dropped = 40;
}

static void *launch_many(void *name) {
    for (int i = 0; i < 50000; i++) launch(name);
    return NULL;
}

static void threads(void) {
    static char *const names[] = {"a", "b", "c"};
    uint32_t early = CALL(cuLaunchKernel, "forgotten", 0);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, launch_many, names[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    ran(early, "forgotten");
}

static void killed(void) {
    launch("early");
    sleep(2);
    raise(SIGKILL);
}

/* The buffer has an unfinished record, and is withheld. */
static void stalls(void) {
    launch("finished");
    RECORD(Kernel, .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "queued");
    usleep(3500000);
    if (getenv("KILLED")) raise(SIGKILL);
}

static void no_handlers(void) {
    launch("last");
    _exit(0);
}

static void forks(void) {
    launch("parent");
    if (fork()) wait(NULL);
    else launch("child");
}

static void count_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) { puts("called"); }

static void profile(void) {
    CUpti_SubscriberHandle subscriber;
    printf("subscribed: %d\n", cuptiSubscribe(&subscriber, count_call, NULL));
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
}

static void profiler_later(void) {
    launch("before");
    profile();
    launch("after");
}

static void profiler_first(void) { launch("after"); }

/* Each step has 20 launches. Prints the steps, and the launches that were traced. */
static void launch_densely(int waits) {
    int steps = 0;
    for (uint64_t start = standin_now(); standin_now() - start < 4000000000; steps++) {
        for (int i = 0; i < 20; i++) launch("short");
        if (waits) CALL(cuStreamSynchronize, NULL, 0);
        usleep(1000);
    }
    printf("%d %zu\n", steps, standin_callbacks - waits * steps);
}

static void dense(void) { launch_densely(1); }

static void only_launches(void) { launch_densely(0); }

#ifdef WITH_MPI
static int on_dup(MPI_Comm comm, int key, void *state, void *in, void *out, int *keep) {
    copy_and_launch();
    return *keep = 0;
}

static void inside_mpi(void) {
    int key;
    MPI_Comm copy;
    MPI_Init(NULL, NULL);
    MPI_Comm_create_keyval(on_dup, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    launch("outer");
    MPI_Finalize();
}
#endif

#define PLAY(scenario) \
    if (!strcmp(argv[1], #scenario)) return scenario(), 0

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "profiler_first")) profile();
    cuInit(0);
    PLAY(kernels); PLAY(copies); PLAY(every_call); PLAY(parameters); PLAY(waits); PLAY(nested); PLAY(losses); PLAY(threads);
    PLAY(holds); PLAY(other_process); PLAY(other_gpu); PLAY(allocations); PLAY(stalls); PLAY(dense); PLAY(only_launches);
    PLAY(killed); PLAY(no_handlers); PLAY(forks); PLAY(profiler_later); PLAY(profiler_first);
#ifdef WITH_MPI
    PLAY(inside_mpi);
#endif
    return 2;
}
