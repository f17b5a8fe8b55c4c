/* Only the driver's calls are traced. Every call of the runtime, static or shared, ends in one, and so each is seen
 * once, at the cost of one pair of callbacks. They are known by name, since their ids grow with each release. */
#include <string.h>
#include <unistd.h>

#include "core/process.h"
#include "cuda/source.h"

#define STOP_TIMEOUT_MS 5000

enum form {
    PLAIN,
    QUERY,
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

#define LAUNCH(name, form) {{"cu" #name, GV_KIND_LAUNCH, NULL}, form}
#define COPY(name, form) LAUNCH(name, form), LAUNCH(name##Async, form)
#define WAIT(name, form) {{"cu" #name, GV_KIND_WAIT, NULL}, form}

static const struct traced {
    struct gv_function function;
    enum form form;
} traced_calls[] = {
    LAUNCH(LaunchKernel, KERNEL_EXTRA), LAUNCH(LaunchKernelEx, KERNEL_EX), LAUNCH(LaunchCooperativeKernel, KERNEL_POINTERS),
    LAUNCH(Launch, KERNEL), LAUNCH(LaunchGrid, KERNEL), LAUNCH(LaunchGridAsync, KERNEL),
    LAUNCH(LaunchCooperativeKernelMultiDevice, PLAIN), LAUNCH(GraphLaunch, PLAIN),

    COPY(Memcpy, BYTES_3RD), COPY(MemcpyHtoD, BYTES_3RD), COPY(MemcpyDtoH, BYTES_3RD), COPY(MemcpyDtoD, BYTES_3RD),
    COPY(MemcpyHtoA, BYTES_4TH), COPY(MemcpyAtoH, BYTES_4TH), LAUNCH(MemcpyDtoA, BYTES_4TH), LAUNCH(MemcpyAtoD, BYTES_4TH),
    LAUNCH(MemcpyAtoA, BYTES_5TH), COPY(MemcpyPeer, BYTES_5TH),
    COPY(Memcpy2D, COPY_2D), LAUNCH(Memcpy2DUnaligned, COPY_2D), COPY(Memcpy3D, COPY_3D), COPY(Memcpy3DPeer, COPY_3D),
    LAUNCH(MemcpyBatchAsync, COPY_BATCH), LAUNCH(Memcpy3DBatchAsync, PLAIN),
    LAUNCH(MemcpyWithAttributesAsync, BYTES_3RD), LAUNCH(Memcpy3DWithAttributesAsync, PLAIN),

    COPY(MemsetD8, PLAIN), COPY(MemsetD16, PLAIN), COPY(MemsetD32, PLAIN),
    COPY(MemsetD2D8, PLAIN), COPY(MemsetD2D16, PLAIN), COPY(MemsetD2D32, PLAIN),

    WAIT(CtxSynchronize, PLAIN), WAIT(StreamSynchronize, PLAIN), WAIT(EventSynchronize, PLAIN),
    WAIT(StreamQuery, QUERY), WAIT(EventQuery, QUERY),
    WAIT(MemFree, PLAIN), WAIT(MemFreeHost, PLAIN), /* these wait for the whole device first */
};

static const struct traced *by_id[GV_MAX_CALLBACK_ID];
static int (*parameter_info[2])(const void *handle, size_t index, size_t *offset, size_t *size);
static _Atomic bool stopped;
static _Atomic int calls_in_flight;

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

void gv_cuda_on_call(void *unused, int domain, uint32_t id, const struct gv_cupti_callback *data) {
    (void)unused;
    const struct traced *traced = domain == GV_CUPTI_CB_DOMAIN_DRIVER_API && id < GV_MAX_CALLBACK_ID ? by_id[id] : NULL;
    if (!traced) return;
    if (data->site != GV_CUPTI_API_ENTER) {
        if (!*data->own_data) return;
        gv_device_leave(traced->form == QUERY && *data->result == GV_CUDA_ERROR_NOT_READY);
        calls_in_flight--;
        return;
    }
    calls_in_flight++;
    if (!(*data->own_data = !stopped)) {
        calls_in_flight--;
        return;
    }
    struct gv_device_call call = {.function = &traced->function, .correlation = data->correlation};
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

/* A call whose return we miss would leave its thread inside it for ever. */
void gv_cuda_calls_stop(void) {
    stopped = true;
    for (int waited_ms = 0; calls_in_flight && waited_ms < STOP_TIMEOUT_MS; waited_ms++) usleep(1000);
}
