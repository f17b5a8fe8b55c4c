/* Only the driver's calls are traced. Every call of the runtime, static or shared, ends in one, and so each is seen
 * once, at the cost of one pair of callbacks. They are known by name, since their ids grow with each release. */
#include <string.h>
#include <unistd.h>

#include "core/state.h"
#include "cuda/source.h"
#include "failures/hooks.h"
#include "device/hooks.h"

#define STOP_TIMEOUT_MS 5000
/* Marks a call as recorded. Its callback may have been switched on after it began, and its data then hold anything. */
#define RECORDED(data) (UINT64_C(0x67766172) << 32 | (data)->correlation)

enum form {
    PLAIN,
    QUERY,
    GRAPH,
    HOLD,
    EVENT_WAIT,
    FOREIGN_EVENT,
    WAITING_NODE,
    CAPTURE_BEGIN,
    CAPTURE_END,
    KERNEL, /* its arguments are not read */
    KERNEL_POINTERS,
    KERNEL_EXTRA,
    KERNEL_EX,
    COPY_2D,
    COPY_3D,
    COPY_BATCH,
    BYTES_3RD, /* which parameter is the size; all before it take 8 bytes */
    BYTES_4TH,
    BYTES_5TH,
};

/* `stream` is the 8-byte word of the parameters that holds the stream, or one of these. */
enum { UNKNOWN = -1, DEFAULT = -2, IN_CONFIG = -3 };

#define LAUNCH(name, form, stream) {{"cu" #name, GV_KIND_LAUNCH, NULL}, form, stream}
#define COPY(name, form, stream) LAUNCH(name, form, DEFAULT), LAUNCH(name##Async, form, stream)
#define WAIT(name, form) {{"cu" #name, GV_KIND_WAIT, NULL}, form, UNKNOWN}
#define SETUP(name) {{"cu" #name, GV_KIND_SETUP, NULL}, PLAIN, UNKNOWN}
/* These are no host nodes: they only tell what a stream waits for. */
#define NOTE(name, form, stream) {{"cu" #name, 0, NULL}, form, stream}

static const struct traced {
    struct gv_function function;
    enum form form;
    int stream;
} traced_calls[] = {
    LAUNCH(LaunchKernel, KERNEL_EXTRA, 5), LAUNCH(LaunchKernelEx, KERNEL_EX, IN_CONFIG), LAUNCH(LaunchCooperativeKernel, KERNEL_POINTERS, 5),
    LAUNCH(Launch, KERNEL, DEFAULT), LAUNCH(LaunchGrid, KERNEL, DEFAULT), LAUNCH(LaunchGridAsync, KERNEL, 2),
    LAUNCH(LaunchCooperativeKernelMultiDevice, PLAIN, UNKNOWN), LAUNCH(GraphLaunch, GRAPH, 1),

    COPY(Memcpy, BYTES_3RD, 3), COPY(MemcpyHtoD, BYTES_3RD, 3), COPY(MemcpyDtoH, BYTES_3RD, 3), COPY(MemcpyDtoD, BYTES_3RD, 3),
    COPY(MemcpyHtoA, BYTES_4TH, 4), COPY(MemcpyAtoH, BYTES_4TH, 4), LAUNCH(MemcpyDtoA, BYTES_4TH, DEFAULT),
    LAUNCH(MemcpyAtoD, BYTES_4TH, DEFAULT), LAUNCH(MemcpyAtoA, BYTES_5TH, DEFAULT), COPY(MemcpyPeer, BYTES_5TH, 5),
    COPY(Memcpy2D, COPY_2D, 1), LAUNCH(Memcpy2DUnaligned, COPY_2D, DEFAULT), COPY(Memcpy3D, COPY_3D, 1), COPY(Memcpy3DPeer, COPY_3D, 1),
    LAUNCH(MemcpyBatchAsync, COPY_BATCH, UNKNOWN), LAUNCH(Memcpy3DBatchAsync, PLAIN, UNKNOWN),
    LAUNCH(MemcpyWithAttributesAsync, BYTES_3RD, UNKNOWN), LAUNCH(Memcpy3DWithAttributesAsync, PLAIN, UNKNOWN),

    COPY(MemsetD8, PLAIN, 3), COPY(MemsetD16, PLAIN, 3), COPY(MemsetD32, PLAIN, 3),
    COPY(MemsetD2D8, PLAIN, 5), COPY(MemsetD2D16, PLAIN, 5), COPY(MemsetD2D32, PLAIN, 5),

    WAIT(CtxSynchronize, PLAIN), WAIT(StreamSynchronize, PLAIN), WAIT(EventSynchronize, PLAIN),
    WAIT(StreamQuery, QUERY), WAIT(EventQuery, QUERY),
    WAIT(MemFree, PLAIN), WAIT(MemFreeHost, PLAIN), /* these wait for the whole device first */

    /* These wait for the driver, which is not host computation. */
    SETUP(MemAlloc), SETUP(MemAllocPitch), SETUP(MemAllocManaged), SETUP(MemAllocAsync), SETUP(MemAllocFromPoolAsync),
    SETUP(MemAllocHost), SETUP(MemHostAlloc), SETUP(MemHostRegister), SETUP(MemHostUnregister),
    SETUP(MemCreate), SETUP(MemRelease), SETUP(MemMap), SETUP(MemUnmap), SETUP(MemSetAccess),
    SETUP(ModuleLoad), SETUP(ModuleLoadData), SETUP(ModuleLoadDataEx), SETUP(ModuleLoadFatBinary),
    SETUP(ModuleUnload), SETUP(LibraryLoadData), SETUP(LibraryLoadFromFile), SETUP(LinkAddData), SETUP(LinkAddFile), SETUP(LinkComplete),
    SETUP(GraphInstantiate), SETUP(GraphInstantiateWithFlags), SETUP(GraphInstantiateWithParams),

    NOTE(StreamWaitValue32, HOLD, 0), NOTE(StreamWaitValue64, HOLD, 0), NOTE(StreamBatchMemOp, HOLD, 0),
    NOTE(LaunchHostFunc, HOLD, 0), NOTE(StreamAddCallback, HOLD, 0), NOTE(WaitExternalSemaphoresAsync, HOLD, 3),
    NOTE(MemPrefetchAsync, HOLD, UNKNOWN), NOTE(MemPrefetchBatchAsync, HOLD, UNKNOWN), NOTE(MemDiscardAndPrefetchBatchAsync, HOLD, UNKNOWN),
    NOTE(StreamWaitEvent, EVENT_WAIT, 0), NOTE(CtxWaitEvent, EVENT_WAIT, UNKNOWN), NOTE(GreenCtxWaitEvent, EVENT_WAIT, UNKNOWN),
    NOTE(IpcOpenEventHandle, FOREIGN_EVENT, UNKNOWN),
    NOTE(GraphAddHostNode, WAITING_NODE, UNKNOWN), NOTE(GraphAddEventWaitNode, WAITING_NODE, UNKNOWN),
    NOTE(GraphAddBatchMemOpNode, WAITING_NODE, UNKNOWN), NOTE(GraphAddExternalSemaphoresWaitNode, WAITING_NODE, UNKNOWN),
    NOTE(GraphAddMemAllocNode, WAITING_NODE, UNKNOWN), NOTE(GraphAddNode, WAITING_NODE, UNKNOWN),
    NOTE(StreamBeginCapture, CAPTURE_BEGIN, UNKNOWN), NOTE(StreamBeginCaptureToGraph, CAPTURE_BEGIN, UNKNOWN),
    NOTE(StreamEndCapture, CAPTURE_END, UNKNOWN),
};

static const struct traced *by_id[GV_MAX_CALLBACK_ID];
static int (*parameter_info[2])(const void *handle, size_t index, size_t *offset, size_t *size);
static bool rests[GV_MAX_CALLBACK_ID];
static _Atomic int calls_in_flight[2]; /* of those that never rest, and of those that do */
static _Atomic bool stopped, resting;

void gv_cuda_calls_start(void *driver) {
    parameter_info[0] = gv_cuda_symbol(driver, "cuFuncGetParamInfo"); /* since CUDA 12.4 */
    parameter_info[1] = gv_cuda_symbol(driver, "cuKernelGetParamInfo");
}

/* A launch takes either kind of handle, and nothing tells which this is. */
static bool layout(const void *handle, size_t index, size_t *offset, size_t *size) {
    return !parameter_info[1](handle, index, offset, size) || !parameter_info[0](handle, index, offset, size);
}

bool gv_cuda_register_call(uint32_t id, const char *name) {
    size_t length = strcspn(name, "_"); /* without _v2, _ptsz and _ptds */
    for (const struct traced *call = traced_calls; call < traced_calls + GV_LENGTH(traced_calls); call++) {
        if (strncmp(call->function.name, name, length) || call->function.name[length]) continue;
        /* The first versions of the oldest copies have 32-bit sizes, and no CUDA since 3.2 calls them. */
        bool is_32_bit = !strstr(name, "_v") && !strncmp(name, "cuMemcpy", 8) && strspn(name + 8, "HDA23") &&
                         strncmp(name + 8, "Async", 5) && !strstr(name, "Peer") && call->form != PLAIN;
        if (is_32_bit) return false;
        by_id[id] = call;
        rests[id] = call->function.kind ? gv_device_call_rests(name) : call->form == EVENT_WAIT;
        return true;
    }
    return false;
}

static void unpack_extra(struct gv_arguments *arguments, void *const *extra) {
    for (; extra && extra[0] && extra[1]; extra += 2) {
        if ((uintptr_t)extra[0] == GV_CU_LAUNCH_PARAM_BUFFER_POINTER) arguments->packed = extra[1];
        else if ((uintptr_t)extra[0] == GV_CU_LAUNCH_PARAM_BUFFER_SIZE) arguments->packed_bytes = *(const size_t *)extra[1];
        else break;
    }
}

static struct gv_arguments arguments_of(enum form form, const void *parameters) {
    const struct gv_cu_launch *launch = parameters;
    const struct gv_cu_launch_ex *extended = parameters;
    struct gv_arguments arguments = {.layout = parameter_info[0] && parameter_info[1] ? layout : NULL};
    if (form == KERNEL) return arguments;
    arguments.handle = form == KERNEL_EX ? extended->function : launch->function;
    arguments.pointers = form == KERNEL_EX ? extended->pointers : launch->pointers;
    if (!arguments.pointers && form != KERNEL_POINTERS) unpack_extra(&arguments, form == KERNEL_EX ? extended->extra : launch->extra);
    return arguments;
}

static uint64_t bytes_of(enum form form, const void *parameters) {
    if (form >= BYTES_3RD) return ((const uint64_t *)parameters)[2 + form - BYTES_3RD];
    const struct gv_cu_copy_2d *plane = form == COPY_2D ? *(void *const *)parameters : NULL;
    if (plane) return plane->width_bytes * plane->height;
    const struct gv_cu_copy_3d *box = form == COPY_3D ? *(void *const *)parameters : NULL;
    if (box) return box->width_bytes * box->height * box->depth;
    const struct gv_cu_copy_batch *batch = parameters;
    uint64_t bytes = 0;
    for (size_t i = 0; form == COPY_BATCH && batch->sizes && i < batch->count; i++) bytes += batch->sizes[i];
    return bytes;
}

static struct gv_stream stream_of(const struct traced *traced, const struct gv_cupti_callback *data) {
    struct gv_stream stream = {.handle = traced->stream == DEFAULT ? GV_DEFAULT_STREAM : 0, .context = (uintptr_t)data->context};
    void *const *words = data->parameters;
    const struct gv_cu_launch_config *config = traced->stream == IN_CONFIG ? words[0] : NULL;
    if (config || traced->stream >= 0) stream.handle = gv_stream_handle(config ? config->stream : words[traced->stream]);
    return stream;
}

/* At the call's return, when it is known to have had its effect. */
static void note(const struct traced *traced, const struct gv_cupti_callback *data) {
    if (traced->form == CAPTURE_END) gv_stream_capture(false); /* also a failed capture ends */
    if (*data->result) return;
    if (traced->form == HOLD) gv_stream_held(stream_of(traced, data));
    else if (traced->form == EVENT_WAIT) gv_stream_awaits_event(stream_of(traced, data));
    else if (traced->form == FOREIGN_EVENT) gv_foreign_event_opened();
    else if (traced->form == WAITING_NODE) gv_graph_may_wait();
    else if (traced->form == CAPTURE_BEGIN) gv_stream_capture(true);
}

void gv_cuda_on_call(void *unused, int domain, uint32_t id, const struct gv_cupti_callback *data) {
    (void)unused;
    const struct traced *traced = domain == GV_CUPTI_CB_DOMAIN_DRIVER_API && id < GV_MAX_CALLBACK_ID ? by_id[id] : NULL;
    if (!traced) return;
    if (data->site != GV_CUPTI_API_ENTER && *data->result && *data->result != GV_CUDA_ERROR_NOT_READY) gv_note_cuda_error(*data->result);
    if (!traced->function.kind) {
        if (data->site != GV_CUPTI_API_ENTER) note(traced, data);
        return;
    }
    if (data->site != GV_CUPTI_API_ENTER) {
        if (*data->own_data != RECORDED(data)) return;
        *data->own_data = 0;
        gv_device_leave(traced->form == QUERY && *data->result == GV_CUDA_ERROR_NOT_READY);
        calls_in_flight[rests[id]]--;
        return;
    }
    calls_in_flight[rests[id]]++;
    if (!(*data->own_data = stopped || (rests[id] && resting) ? 0 : RECORDED(data))) {
        calls_in_flight[rests[id]]--;
        return;
    }
    struct gv_device_call call = {
        .function = &traced->function, .correlation = data->correlation, .stream = stream_of(traced, data), .is_graph = traced->form == GRAPH};
    /* The caller lies a dozen frames away, behind CUPTI, the driver and the runtime: even the plain site takes unwinding. */
    if (gv_process.identity.backtrace) call.return_address = __builtin_return_address(0);
    if (traced->form >= KERNEL && traced->form <= KERNEL_EX) {
        call.kernel = gv_kernel_named(data->symbol_name);
        call.function = gv_kernel_launcher(call.kernel, call.function);
        if (gv_process.kernel_params) call.arguments = arguments_of(traced->form, data->parameters);
    } else {
        call.bytes = bytes_of(traced->form, data->parameters);
    }
    gv_device_enter(&call);
}

bool gv_cuda_call_rests(uint32_t id) { return rests[id]; }

bool gv_cuda_calls_rest(bool now_resting) {
    resting = now_resting;
    return !calls_in_flight[true];
}

/* A call whose return we miss would leave its thread inside it for ever. */
void gv_cuda_calls_stop(void) {
    stopped = true;
    for (int waited_ms = 0; calls_in_flight[false] + calls_in_flight[true] && waited_ms < STOP_TIMEOUT_MS; waited_ms++) usleep(1000);
}
