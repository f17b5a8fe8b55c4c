// Stands in for libamdhip64.so, on AMD's headers, whose own macros fill the callbacks' data. It executes nothing: an
// operation only takes its time on a made-up device. STANDIN_SLOW="kernel 0.5 1" triples the time of kernels (or, with
// "copy", of copies) that start between those seconds.
#include <hsa/hsa.h>
#include <roctracer/roctracer_hip.h>
#include <hip/amd_detail/hip_runtime_prof.h>

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "log.h"
#include "standin.h"

struct Operation {
    uint32_t op, kind;
    int64_t duration_ns;
    const char *name;
    size_t bytes;
};
struct ihipGraph { std::vector<Operation> operations; };
struct ihipModuleSymbol_t { const char *name; };

static const int first_visible = getenv("HIP_VISIBLE_DEVICES") ? atoi(getenv("HIP_VISIBLE_DEVICES")) : 0;
static Hook *hook;
static std::mutex lock;
static std::map<const void *, const char *> kernel_names;
static std::deque<std::pair<int64_t, activity_record_t>> running; // with when each ends
static int64_t began_ns, busy_until_ns;
static std::atomic<uint64_t> call_count;
static thread_local int current_device;
static thread_local ihipGraph *capturing;
static thread_local struct { dim3 grid, block; size_t shared; hipStream_t stream; } pushed;

static bool start() {
    static void *table = &hook;
    static const int registered [[maybe_unused]] = rocprofiler_register_library_api_table("hip", nullptr, 1, &table, 1, nullptr);
    static const bool started = (began_ns = monotonic_ns(), hsa_init() == HSA_STATUS_SUCCESS);
    return started;
}

struct Traced {
    uint32_t op;
    union { hip_api_data_t data; }; // it has no constructor
    // What the runtime does not fill is rubbish.
    explicit Traced(uint32_t id) : op(id) { memset((void *)&data, 0xa5, sizeof data), data.correlation_id = ++call_count; }
    void tell(activity_api_phase_t phase) { if (data.phase = phase, hook) hook(ACTIVITY_DOMAIN_HIP_API, op, &data); }
    ~Traced() { tell(ACTIVITY_API_PHASE_EXIT); }
};
#define API(name)                              \
    if (!start()) return hipErrorNoDevice;     \
    Traced call(HIP_API_ID_##name);            \
    INIT_##name##_CB_ARGS_DATA(call.data);     \
    call.tell(ACTIVITY_API_PHASE_ENTER)

static int slowdown(const Operation &operation, int64_t start_ns) {
    char what[8];
    double from_s, to_s, at_s = (start_ns - began_ns) / 1e9;
    if (!getenv("STANDIN_SLOW") || sscanf(getenv("STANDIN_SLOW"), "%7s %lf %lf", what, &from_s, &to_s) != 3) return 1;
    return !strcmp(what, operation.op == HIP_OP_ID_COPY ? "copy" : "kernel") && from_s <= at_s && at_s < to_s ? 3 : 1;
}

static hipError_t queue(const Traced &call, hipStream_t stream, const Operation &operation) {
    if (capturing) return capturing->operations.push_back(operation), hipSuccess;
    std::lock_guard held(lock);
    int64_t start_ns = std::max(busy_until_ns, monotonic_ns() + 5000);
    busy_until_ns = start_ns + operation.duration_ns * slowdown(operation, start_ns);
    activity_record_t record = {};
    record.domain = ACTIVITY_DOMAIN_HIP_OPS, record.op = operation.op, record.kind = operation.kind;
    record.correlation_id = call.data.correlation_id;
    record.begin_ns = standin_timestamp(start_ns), record.end_ns = standin_timestamp(busy_until_ns);
    if (operation.name && !strcmp(operation.name, "untimed")) record.begin_ns = record.end_ns = 0;
    record.device_id = node_of(first_visible + current_device), record.queue_id = (uintptr_t)stream & 0xff;
    if (operation.op == HIP_OP_ID_DISPATCH) record.kernel_name = getenv("STANDIN_NO_NAMES") ? nullptr : operation.name;
    else record.bytes = operation.bytes;
    running.emplace_back(busy_until_ns, record);
    note("operation %d %ld", current_device, start_ns);
    return hipSuccess;
}

static hipError_t report_finished() {
    std::lock_guard held(lock);
    for (; !running.empty() && running[0].first <= monotonic_ns(); running.pop_front())
        if (hook) hook(ACTIVITY_DOMAIN_HIP_OPS, running[0].second.op, &running[0].second);
    return running.empty() ? hipSuccess : hipErrorNotReady;
}

static hipError_t finish() {
    while (report_finished()) usleep(100);
    return hipSuccess;
}

// The tests' kernel `work` and the tutorials' `react` take as long as their loop counts say.
static hipError_t launch(const Traced &call, const char *name, void **parameters, hipStream_t stream) {
    if (!name) return hipErrorInvalidDeviceFunction;
    int64_t duration_ns = 15000;
    if (strstr(name, "work") && parameters) duration_ns = 1000LL * *(int *)parameters[1];
    if (strstr(name, "react")) duration_ns = 290LL * *(int *)parameters[3];
    return queue(call, stream, {HIP_OP_ID_DISPATCH, kHipVdiCommandKernel, duration_ns, name, 0});
}

static hipError_t copy(const Traced &call, HipVdiCommandKind kind, size_t bytes, hipStream_t stream) {
    return queue(call, stream, {HIP_OP_ID_COPY, kind, 2000 + (int64_t)bytes / 50, nullptr, bytes});
}

// Where the call states no direction, neither does this record.
static HipVdiCommandKind command(hipMemcpyKind kind) {
    return kind == hipMemcpyHostToDevice ? kHipHipVdiMemcpyHostToDevice : kind == hipMemcpyDeviceToHost ? kHipVdiMemcpyDeviceToHost : kHipVdiMemcpyDeviceToDevice;
}

static hipError_t allocate(void **address, size_t bytes, int device) {
    return standin_note_memory(*address = malloc(bytes), bytes, device, false), hipSuccess;
}

extern "C" {
void hipRegisterTracerCallback(Hook *function) { hook = function; }

// What hipcc's host code calls.
void **__hipRegisterFatBinary(const void *) { return nullptr; }
void __hipUnregisterFatBinary(void **) {}
void __hipRegisterFunction(void **, const void *function, char *, const char *name, unsigned, void *, void *, void *, void *, int *) { kernel_names[function] = name; }
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) { return pushed = {grid, block, shared, stream}, hipSuccess; }
hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, hipStream_t *stream) {
    return *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared, *stream = pushed.stream, hipSuccess;
}

const char *hipKernelNameRef(const hipFunction_t f) { return f->name; }
const char *hipKernelNameRefByPtr(const void *function, hipStream_t) { return kernel_names.count(function) ? kernel_names[function] : nullptr; }
const char *hipGetErrorString(hipError_t error) { return error == hipErrorNoDevice ? "no ROCm-capable device is detected" : "error"; }
hipError_t hipGetLastError() { return hipSuccess; }
hipError_t hipInit(unsigned flags) { API(hipInit); return hipSuccess; }
hipError_t hipRuntimeGetVersion(int *runtimeVersion) { API(hipRuntimeGetVersion); return *runtimeVersion = HIP_VERSION, hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { API(hipGetDeviceCount); return *count = 2, hipSuccess; }
hipError_t hipSetDevice(int device) { API(hipSetDevice); return current_device = device, hipSuccess; }
hipError_t hipSetDeviceFlags(unsigned flags) { API(hipSetDeviceFlags); return flags == hipDeviceScheduleBlockingSync ? hipSuccess : hipErrorInvalidValue; }
hipError_t hipMalloc(void **ptr, size_t sizeBytes) { API(hipMalloc); return allocate(ptr, sizeBytes, current_device); }
hipError_t hipHostMalloc(void **ptr, size_t sizeBytes, unsigned flags) { API(hipHostMalloc); return allocate(ptr, sizeBytes, -1); }
hipError_t hipHostRegister(void *hostPtr, size_t sizeBytes, unsigned flags) { API(hipHostRegister); return standin_note_memory(hostPtr, sizeBytes, -1, true), hipSuccess; }
hipError_t hipStreamCreate(hipStream_t *stream) { return hipStreamCreateWithFlags(stream, hipStreamNonBlocking); }
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    static std::atomic<uintptr_t> count;
    API(hipStreamCreateWithFlags);
    return *stream = (hipStream_t)(0x7e0000000000 + ++count), flags == hipStreamNonBlocking ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) { API(hipModuleLoadData); return memcmp(image, "\177ELF\0code", 9) ? hipErrorInvalidImage : hipSuccess; }
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t, const char *name) { return *function = new ihipModuleSymbol_t{strdup(name)}, hipSuccess; }

hipError_t hipLaunchKernel(const void *hostFunction, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMemBytes, hipStream_t stream) {
    API(hipLaunchKernel);
    return launch(call, hipKernelNameRefByPtr(hostFunction, stream), args, stream);
}

hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *config, const void *fPtr, void **args) {
    API(hipLaunchKernelExC);
    return config ? launch(call, hipKernelNameRefByPtr(fPtr, nullptr), args, config->stream) : hipErrorInvalidValue;
}

hipError_t hipDrvLaunchKernelEx(const HIP_LAUNCH_CONFIG *config, hipFunction_t f, void **kernelParams, void **extra) {
    API(hipDrvLaunchKernelEx);
    return launch(call, f->name, kernelParams, config->hStream);
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                                 unsigned blockDimZ, unsigned sharedMemBytes, hipStream_t hStream, void **kernelParams, void **extra) {
    API(hipModuleLaunchKernel);
    return launch(call, f ? f->name : nullptr, kernelParams, hStream);
}

hipError_t hipExtModuleLaunchKernel(hipFunction_t f, uint32_t globalWorkSizeX, uint32_t globalWorkSizeY, uint32_t globalWorkSizeZ,
                                    uint32_t localWorkSizeX, uint32_t localWorkSizeY, uint32_t localWorkSizeZ, size_t sharedMemBytes,
                                    hipStream_t hStream, void **kernelParams, void **extra, hipEvent_t startEvent, hipEvent_t stopEvent, uint32_t flags) {
    API(hipExtModuleLaunchKernel);
    return localWorkSizeX ? launch(call, f->name, kernelParams, hStream) : hipErrorInvalidValue;
}

hipError_t hipMemcpy(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind) { API(hipMemcpy); return copy(call, command(kind), sizeBytes, nullptr), finish(); }
hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream) { API(hipMemcpyAsync); return copy(call, command(kind), sizeBytes, stream); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t dstDevice, const void *srcHost, size_t ByteCount, hipStream_t stream) { API(hipMemcpyHtoDAsync); return copy(call, kHipHipVdiMemcpyHostToDevice, ByteCount, stream); }
hipError_t hipMemcpyDtoHAsync(void *dstHost, hipDeviceptr_t srcDevice, size_t ByteCount, hipStream_t stream) { API(hipMemcpyDtoHAsync); return copy(call, kHipVdiMemcpyDeviceToHost, ByteCount, stream); }
hipError_t hipMemcpyDtoD(hipDeviceptr_t dstDevice, hipDeviceptr_t srcDevice, size_t ByteCount) { API(hipMemcpyDtoD); return copy(call, kHipVdiMemcpyDeviceToDevice, ByteCount, nullptr); }
hipError_t hipMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width, size_t height, hipMemcpyKind kind, hipStream_t stream) {
    API(hipMemcpy2DAsync);
    return copy(call, kHipVidMemcpyDeviceToHostRect, width * height, stream);
}
hipError_t hipMemsetAsync(void *dst, int value, size_t sizeBytes, hipStream_t stream) { API(hipMemsetAsync); return copy(call, kHipVdiFillMemory, sizeBytes, stream); }

hipError_t hipStreamQuery(hipStream_t stream) { API(hipStreamQuery); return report_finished(); }
hipError_t hipStreamSynchronize(hipStream_t stream) { API(hipStreamSynchronize); return finish(); }
hipError_t hipDeviceSynchronize() { API(hipDeviceSynchronize); return queue(call, nullptr, {HIP_OP_ID_BARRIER, 0, 0, nullptr, 0}), finish(); }

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) { API(hipStreamWaitEvent); return hipSuccess; }
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t fn, void *userData) { API(hipLaunchHostFunc); return hipSuccess; }

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) { API(hipStreamBeginCapture); return capturing = new ihipGraph, hipSuccess; }
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *pGraph) { API(hipStreamEndCapture); return *pGraph = capturing, capturing = nullptr, hipSuccess; }
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *exec, hipGraph_t graph, unsigned long long) { return *exec = (hipGraphExec_t) new ihipGraph(*graph), hipSuccess; }
hipError_t hipGraphDestroy(hipGraph_t graph) { return delete graph, hipSuccess; }
hipError_t hipGraphExecDestroy(hipGraphExec_t exec) { return hipGraphDestroy((hipGraph_t)exec); }
hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) {
    API(hipGraphLaunch);
    for (Operation operation : ((hipGraph_t)graphExec)->operations) {
        if (operation.op == HIP_OP_ID_DISPATCH) operation.kind = kHipVdiCommandTask;
        queue(call, stream, operation);
    }
    return hipSuccess;
}

int hiprtcCreateProgram(void **, const char *source, const char *, int, const char **, const char **) { return !strstr(source, "void spin("); }
int hiprtcCompileProgram(void *, int, const char **) { return 0; }
int hiprtcGetCodeSize(void *, size_t *size) { return *size = 9, 0; }
int hiprtcGetCode(void *, char *code) { return memcpy(code, "\177ELF\0code", 9), 0; }
}
