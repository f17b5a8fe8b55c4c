/* Stands in for the CUDA driver, CUPTI and NVML. It is built on NVIDIA's headers, so the tracer meets their true
 * signatures, layouts and constants. The node has two GPUs, of which CUDA shows the second. */
#include "standin.h"

#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define RECORD_BYTES 512

static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
#include "callback_names.h"
};

CUresult standin_result;
CUcontext standin_context = (CUcontext)8;
void (*standin_inside)(void);
size_t standin_dropped;
_Atomic size_t standin_callbacks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc callback;
static char callback_on[CUPTI_DRIVER_TRACE_CBID_SIZE], kind_on[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t buffer_bytes, used_bytes;
static int unfinished;

uint64_t standin_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

uint32_t standin_call(CUpti_CallbackId id, const void *parameters, const char *kernel) {
    static _Atomic uint32_t correlation;
    uint64_t own = 0xdead;
    CUpti_CallbackData data = {.callbackSite = CUPTI_API_ENTER, .functionName = names[id], .functionParams = parameters,
                               .symbolName = kernel, .correlationData = &own, .correlationId = ++correlation, .context = standin_context};
    if (callback && callback_on[id]) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    standin_callbacks += callback_on[id];
    void (*inside)(void) = standin_inside;
    if (inside) standin_inside = NULL, inside();
    data.callbackSite = CUPTI_API_EXIT;
    data.functionReturnValue = &standin_result;
    if (callback && callback_on[id]) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    return data.correlationId;
}

static void deliver(void) {
    if (buffer) complete(NULL, 0, buffer, buffer_bytes, used_bytes);
    buffer = NULL;
    used_bytes = unfinished = 0;
}

void standin_record(const void *record, size_t bytes) {
    size_t most;
    if (!kind_on[((const CUpti_Activity *)record)->kind]) return;
    pthread_mutex_lock(&lock);
    if (used_bytes + RECORD_BYTES > buffer_bytes) deliver();
    if (!buffer) request(&buffer, &buffer_bytes, &most);
    memcpy(buffer + used_bytes, record, bytes);
    used_bytes += RECORD_BYTES;
    unfinished |= !((const Kernel *)record)->end;
    pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned flags) {
    static int calls;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (path && !calls++) ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    return CUDA_SUCCESS;
}

__attribute__((constructor)) static void start_early(void) {
    if (getenv("EARLY_INIT")) cuInit(0);
}

CUresult cuDriverGetVersion(int *version) { return *version = getenv("OLD_DRIVER") ? 11080 : CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) { return memset(uuid, getenv("MIG") ? 0x11 : 0xb1, sizeof *uuid), CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char *id, int bytes, CUdevice device) { return snprintf(id, bytes, "0000:B1:00.0"), CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int bytes, CUdevice device) { return snprintf(name, bytes, "Stand-in"), CUDA_SUCCESS; }

static CUresult parameter_info(int right_handle, size_t index, size_t *offset, size_t *size) {
    if (!right_handle || index > 1) return CUDA_ERROR_INVALID_VALUE;
    *offset = 16 * index, *size = index ? 4 : 16;
    return CUDA_SUCCESS;
}

#ifndef WITHOUT_PARAMETER_INFO
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    return parameter_info(function == FUNCTION_HANDLE, index, offset, size);
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    return parameter_info((CUfunction)kernel == KERNEL_HANDLE, index, offset, size);
}
#endif

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function, void *data) {
    if (callback || getenv("CUPTI_TAKEN")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return callback = function, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    memset(callback_on, 0, sizeof callback_on);
    return callback = NULL, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
    return *name = names[id], CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return callback_on[id] = on, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request, CUpti_BuffersCallbackCompleteFunc on_complete) {
    return request = on_request, complete = on_complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    pthread_mutex_lock(&lock);
    if (!unfinished || flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) deliver();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t bytes, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + RECORD_BYTES : records;
    *record = (CUpti_Activity *)next;
    return next >= records + bytes ? CUPTI_ERROR_MAX_LIMIT_REACHED : (*record)->kind ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    return *dropped = __atomic_exchange_n(&standin_dropped, 0, __ATOMIC_SEQ_CST), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return kind_on[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return kind_on[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = standin_now(), CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { return *text = "no", CUPTI_SUCCESS; }
CUptiResult cuptiGetLastError(void) { return CUPTI_SUCCESS; }
CUptiResult cuptiGetVersion(uint32_t *version) { return *version = getenv("FIRST_OF_13") ? 130000 : CUPTI_API_VERSION, CUPTI_SUCCESS; }

/* A handle is the GPU's bus. */
#define BUS(gpu) ((unsigned)(uintptr_t)(gpu))
nvmlReturn_t nvmlInit(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { return *count = 2, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned i, nvmlDevice_t *gpu) { return *gpu = (void *)(i ? 0xb1L : 0x3bL), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *id, nvmlDevice_t *gpu) { return *gpu = (void *)strtol(id + 5, NULL, 16), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char *name, unsigned bytes) { return snprintf(name, bytes, "Stand-in"), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t gpu, nvmlPciInfo_t *pci) { return *pci = (nvmlPciInfo_t){.bus = BUS(gpu)}, NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t gpu, unsigned *mode, unsigned *next_mode) {
    return *mode = *next_mode = getenv("MIG") && BUS(gpu) == 0xb1 ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t gpu, char *uuid, unsigned bytes) {
    unsigned two = BUS(gpu) * 0x101;
    snprintf(uuid, bytes, "GPU-%x%x-%x-%x-%x-%x%x%x", two, two, two, two, two, two, two, two);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t type, unsigned *mhz) {
    return *mhz = BUS(gpu) + (type == NVML_CLOCK_SM ? 1000 : type == NVML_CLOCK_MEM ? 3000 : 0), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long *reasons) {
    return *reasons = nvmlClocksEventReasonSwPowerCap, NVML_SUCCESS;
}
