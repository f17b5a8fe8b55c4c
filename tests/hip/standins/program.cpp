// A HIP program for the stand-in runtime, with one scenario per function. It is built as a program and as a library.
#include <hip/hip_runtime_api.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "standin.h"

extern "C" {
void __hipRegisterFunction(void **, const void *, char *, const char *, unsigned, void *, void *, void *, void *, int *);
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t, hipStream_t,
                                    void **, void **, hipEvent_t, hipEvent_t, uint32_t);
}

#define EXPECT(call, status) if (errno = EDOM, (call) != (status) || errno != EDOM) fprintf(stderr, "%s\n", #call), exit(3)
#define OK(call) if ((call) != hipSuccess) fprintf(stderr, "%s\n", #call), exit(3)

enum { BYTES = 16 << 20 };
static char work, untimed, pageable[4096], registered[4096];
static void *device, *pinned;
static hipStream_t stream;

static void set_up() {
    __hipRegisterFunction(nullptr, &work, nullptr, "_Z4workPfi", 0, nullptr, nullptr, nullptr, nullptr, nullptr);
    __hipRegisterFunction(nullptr, &untimed, nullptr, "untimed", 0, nullptr, nullptr, nullptr, nullptr, nullptr);
    OK(hipMalloc(&device, BYTES));
    OK(hipHostMalloc(&pinned, BYTES, 0));
    OK(hipStreamCreate(&stream));
}

static void launch(int iterations) {
    void *parameters[] = {&device, &iterations};
    OK(hipLaunchKernel(&work, dim3(7, 3, 2), dim3(64, 4, 1), parameters, 0, stream));
}

static void every_call() {
    int iterations = 20;
    void *parameters[] = {&device, &iterations};
    hipFunction_t function;
    OK(hipModuleGetFunction(&function, nullptr, "module_work"));
    OK(hipHostRegister(registered, sizeof registered, 0));
    launch(10);
    OK(hipModuleLaunchKernel(function, 1, 2, 3, 4, 5, 6, 7, stream, parameters, nullptr));
    OK(hipExtModuleLaunchKernel(function, 1000, 8, 3, 256, 2, 1, 0, stream, parameters, nullptr, nullptr, nullptr, 0));
    hipLaunchConfig_t config = {dim3(9, 8, 7), dim3(6, 5, 4), 0, stream, nullptr, 0};
    OK(hipLaunchKernelExC(&config, &work, parameters));
    HIP_LAUNCH_CONFIG module_config = {11, 12, 13, 2, 3, 4, 0, stream, nullptr, 0};
    OK(hipDrvLaunchKernelEx(&module_config, function, parameters, nullptr));

    OK(hipMemcpy(device, pageable, 101, hipMemcpyHostToDevice));
    OK(hipMemcpyAsync((char *)pinned + 8, device, 102, hipMemcpyDeviceToHost, stream));
    OK(hipMemcpyAsync(device, pinned, 103, hipMemcpyDefault, stream));
    OK(hipMemcpyAsync(pageable, device, 104, hipMemcpyDefault, stream));
    OK(hipMemcpyHtoDAsync(device, registered, 105, stream));
    OK(hipMemcpyDtoHAsync(pageable, device, 106, stream));
    OK(hipMemcpyDtoD(device, device, 107));
    OK(hipMemcpy2DAsync(pinned, 64, device, 32, 12, 9, hipMemcpyDeviceToHost, stream));
    OK(hipMemsetAsync(device, 0, 109, stream));
    OK(hipStreamSynchronize(stream));

    OK(hipSetDevice(1));
    launch(30);
    OK(hipDeviceSynchronize());
}

static void graph() {
    hipGraph_t captured;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(hipMemcpyAsync(device, pinned, 500, hipMemcpyHostToDevice, stream));
    launch(10), launch(20);
    OK(hipStreamEndCapture(stream, &captured));
    OK(hipGraphInstantiateWithFlags(&executable, captured, 0));
    for (int i = 0; i < 4; i++) OK(hipGraphLaunch(executable, stream));
    while (hipStreamQuery(stream)) continue;
    for (int i = 0; i < 1000; i++) OK(hipStreamQuery(stream));
}

static void waits() {
    OK(hipStreamWaitEvent(stream, nullptr, 0));
    launch(10);
    OK(hipSetDevice(1)); // from here on, an event may be the other GPU's
    OK(hipStreamWaitEvent(stream, nullptr, 0));
    launch(10), launch(10);
    OK(hipLaunchHostFunc(stream, nullptr, nullptr));
    launch(10);
    OK(hipStreamSynchronize(stream));
}

static void mistakes() {
    EXPECT(hipLaunchKernel(nullptr, 1, 1, nullptr, 0, stream), hipErrorInvalidDeviceFunction);
    EXPECT(hipLaunchKernel(pageable, 1, 1, nullptr, 0, stream), hipErrorInvalidDeviceFunction);
    EXPECT(hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr), hipErrorInvalidDeviceFunction);
    EXPECT(hipExtModuleLaunchKernel(nullptr, 1, 1, 1, 0, 0, 0, 0, stream, nullptr, nullptr, nullptr, nullptr, 0), hipErrorInvalidValue);
    EXPECT(hipLaunchKernelExC(nullptr, &work, nullptr), hipErrorInvalidValue);
    OK(hipLaunchKernel(&untimed, 1, 1, nullptr, 0, stream));
    launch(10);
    OK(hipStreamSynchronize(stream));
    if (!fork()) launch(10), exit(0);
    int status;
    if (wait(&status) < 0 || status) exit(3);
}

static void threads() {
    std::vector<std::thread> all;
    for (int i = 0; i < 4; i++)
        all.emplace_back([i] {
            for (int n = 1; n <= 12000; n++) {
                launch(i);
                if (n % 500 == 0) OK(hipStreamSynchronize(stream));
            }
        });
    for (std::thread &thread : all) thread.join();
}

static void steps(double seconds, bool doubles) {
    for (int64_t start_ns = monotonic_ns(), so_far_ns; (so_far_ns = monotonic_ns() - start_ns) < seconds * 1e9;) {
        OK(hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, stream));
        for (int i = 0; i < 4; i++) launch(doubles && so_far_ns > seconds * 1e9 / 2 ? 2000 : 1000);
        OK(hipStreamSynchronize(stream));
    }
}

extern "C" int scenario(const char *name) {
    set_up();
    if (!strcmp(name, "every_call")) every_call();
    else if (!strcmp(name, "graph")) graph();
    else if (!strcmp(name, "waits")) waits();
    else if (!strcmp(name, "mistakes")) mistakes();
    else if (!strcmp(name, "threads")) threads();
    else if (!strcmp(name, "steps")) steps(2, false);
    else if (!strcmp(name, "doubling")) steps(2, true);
    else if (!strcmp(name, "killed")) launch(10), (void)hipStreamSynchronize(stream), sleep(3), raise(SIGKILL);
    else return 2;
    return 0;
}

int main(int, char **argv) { return scenario(argv[1]); }
