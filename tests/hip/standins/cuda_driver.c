/* Stands in for libcuda.so.1 under the GPU loads. NVIDIA's cuda.h gives each function its versioned name and its
 * signature. It has two GPUs, checks what a driver would, and logs each call to the file $STANDIN_LOG. */
#include <cuda.h>

#include "log.h"

/* Above 32 bits, so that an address passed as an int is caught. */
#define HANDLE(number) ((void *)(0x7e0000000000 + (number)))
#define DEVICE_MEMORY HANDLE(10)
#define PINNED_MEMORY HANDLE(11)
#define STREAM HANDLE(12)
#define MODULE HANDLE(13)
#define FUNCTION HANDLE(14)

static int started, current = -1;
static unsigned context_flags;
#define IN_CONTEXT(valid) if (current < 0) return CUDA_ERROR_INVALID_CONTEXT; if (!(valid)) return CUDA_ERROR_INVALID_VALUE

CUresult cuInit(unsigned flags) { started = !flags; return getenv("STANDIN_NO_GPU") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { *count = 2; return started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) { context_flags = flags; return device < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = HANDLE(device); return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : NULL;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context == HANDLE(0) ? 0 : context == HANDLE(1) ? 1 : -1;
    IN_CONTEXT(context_flags == CU_CTX_SCHED_BLOCKING_SYNC);
    return note("context %d", current);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) { IN_CONTEXT(bytes); *address = (CUdeviceptr)DEVICE_MEMORY; return CUDA_SUCCESS; }
CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) { IN_CONTEXT(bytes && !flags); *address = PINNED_MEMORY; return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { IN_CONTEXT(flags == CU_STREAM_NON_BLOCKING); *stream = STREAM; return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { IN_CONTEXT(strstr(image, ".entry spin(")); *module = MODULE; return CUDA_SUCCESS; }
CUresult cuCtxSynchronize(void) { IN_CONTEXT(1); return usleep(5000); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT(module == MODULE && !strcmp(name, "spin"));
    *function = FUNCTION;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    IN_CONTEXT((void *)to == DEVICE_MEMORY && from == PINNED_MEMORY && stream == STREAM);
    return note("to_device %zu", bytes);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT(to == PINNED_MEMORY && (void *)from == DEVICE_MEMORY && stream == STREAM);
    return note("to_host %zu", bytes);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **parameters, void **extra) {
    IN_CONTEXT(function == FUNCTION && !shared && stream == STREAM && !extra && *(void **)parameters[0] == DEVICE_MEMORY);
    return note("launch %u %u %u", gx * gy * gz, bx * by * bz, *(unsigned *)parameters[1]);
}
