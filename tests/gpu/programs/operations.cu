// Hands work to a real GPU in every way, and prints its own counts as JSON. With "forever", it keeps the GPU's queue
// full until it is killed; with "_exit", it runs no exit handlers.
#include <cuda.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) \
    if (int error = (call)) fprintf(stderr, "%s: error %d\n", #call, error), exit(1)

extern "C" __global__ void spin(float *value, int rounds) {
    float sum = *value;
    for (int i = 0; i < rounds; i++) sum = sum * 0.5f + 1;
    *value = sum;
}

static int kernels, copies, memsets;
static float *device, *pinned, pageable[4096];
static cudaStream_t stream;

// Each launch's grid says which it is, and its loop count is ten times that.
static void launch_in_every_way() {
    spin<<<1, 32, 0, stream>>>(device, 10);
    cudaLaunchConfig_t config = {dim3(2), dim3(32), 0, stream};
    CHECK(cudaLaunchKernelEx(&config, spin, device, 20));
    struct Packed {
        float *value;
        int rounds;
    } packed = {device, 30};
    void *pointers[] = {&packed.value, &packed.rounds};
    CHECK(cudaLaunchCooperativeKernel((void *)spin, 3, 32, pointers, 0, stream));
    void *entry;
    CHECK(cudaGetDriverEntryPointByVersion("cuLaunchKernel", &entry, 12000, cudaEnableDefault));
    auto launch = (decltype(&cuLaunchKernel))entry;
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)spin));
    packed.rounds = 40;
    CHECK(launch(function, 4, 1, 1, 32, 1, 1, 0, stream, pointers, NULL));
    size_t bytes = sizeof packed.value + sizeof packed.rounds;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    packed.rounds = 50;
    CHECK(launch(function, 5, 1, 1, 32, 1, 1, 0, stream, NULL, extra));
    kernels += 5;
}

static void copy_in_every_way() {
    CHECK(cudaMemcpy(device, pageable, 1000, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(pageable, device, 2000, cudaMemcpyDefault));
    CHECK(cudaMemcpyAsync(device, pinned, 3000, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(pinned, device, 4000, cudaMemcpyDeviceToHost, cudaStreamPerThread));
    CHECK(cudaMemcpyAsync(device + 2048, device, 5000, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpy2DAsync(device, 1024, pinned, 1024, 600, 10, cudaMemcpyHostToDevice, stream));
    copies += 6;
    CHECK(cudaMemset(device, 0, 7000));
    CHECK(cudaMemsetAsync(device, 0, 8000, stream));
    memsets += 2;
}

static void launch_graphs() {
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMemcpyAsync(device, pinned, 9000, cudaMemcpyHostToDevice, stream));
    for (int i = 0; i < 3; i++) spin<<<6, 32, 0, stream>>>(device, 60);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    for (int i = 0; i < 100; i++, kernels += 3, copies++) CHECK(cudaGraphLaunch(runnable, stream));
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    CHECK(cudaMalloc(&device, sizeof pageable));
    CHECK(cudaMallocHost(&pinned, sizeof pageable));
    CHECK(cudaStreamCreate(&stream));
    while (!strcmp(mode, "forever")) spin<<<1, 32, 0, stream>>>(device, 2000000);
    launch_in_every_way();
    copy_in_every_way();
    launch_graphs();
    spin<<<7, 32, 0, stream>>>(device, 1000000);
    kernels++;
    while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
    CHECK(cudaDeviceSynchronize());
    printf("{\"kernels\": %d, \"copies\": %d, \"memsets\": %d}\n", kernels, copies, memsets);
    fflush(stdout);
    if (!strcmp(mode, "_exit")) _exit(0);
}
