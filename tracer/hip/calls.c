/* From a HIP call's arguments to what its device record lacks: grid, block, parameters and the kind of memory. */
#include <dlfcn.h>
#include <stdlib.h>

#include "hip/hip.h"

#define COPIES (1 << 17) /* as many as the launches that are remembered */

static gv_hipKernelNameRef *module_function_name;
static gv_hipKernelNameRefByPtr *host_function_name;
/* By correlation id: that id, a byte of direction and a byte of memory. */
static _Atomic uint64_t *_Atomic copies;
static __thread int32_t current_device;

void gv_hip_bind_names(void *hip) {
    copies = calloc(COPIES, sizeof *copies);
    module_function_name = dlsym(hip, "hipKernelNameRef");
    host_function_name = dlsym(hip, "hipKernelNameRefByPtr");
}

/* A launch of NULL only fails, but asking for its name would crash. */
static const char *name_in_module(const void *function) {
    return function && module_function_name ? module_function_name(function) : NULL;
}

static const char *name_on_host(const void *function) {
    return function && host_function_name ? host_function_name(function, NULL) : NULL;
}

static void set_stream(struct gv_device_call *call, const void *stream) { call->stream.handle = gv_stream_handle(stream); }

static void set_kernel(struct gv_device_call *call, const char *name, struct gv_dim3 grid, struct gv_dim3 block, void **parameters,
                       const void *stream) {
    call->kernel = gv_kernel_named(name);
    call->owes_record = name && grid.x && grid.y && grid.z && block.x && block.y && block.z; /* else it is about to fail */
    call->function = gv_kernel_launcher(call->kernel, call->function);
    call->arguments.pointers = parameters;
    call->grid[0] = grid.x, call->grid[1] = grid.y, call->grid[2] = grid.z;
    call->block[0] = block.x, call->block[1] = block.y, call->block[2] = block.z;
    set_stream(call, stream);
}

static void kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_kernel *given = &arguments->kernel;
    set_kernel(call, name_on_host(given->function), given->grid, given->block, given->parameters, given->stream);
}

static void module_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_module_kernel *given = &arguments->module_kernel;
    set_kernel(call, name_in_module(given->function), (struct gv_dim3){given->grid_x, given->grid_y, given->grid_z},
               (struct gv_dim3){given->block_x, given->block_y, given->block_z}, given->parameters, given->stream);
}

static uint32_t blocks(uint32_t items, uint32_t per_block) { return per_block ? items / per_block + !!(items % per_block) : 0; }

struct gv_dim3 gv_hip_blocks(struct gv_dim3 items, struct gv_dim3 block) {
    return (struct gv_dim3){blocks(items.x, block.x), blocks(items.y, block.y), blocks(items.z, block.z)};
}

static void item_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_item_kernel *given = &arguments->item_kernel;
    struct gv_dim3 items = {given->items_x, given->items_y, given->items_z}, block = {given->block_x, given->block_y, given->block_z};
    set_kernel(call, name_in_module(given->function), gv_hip_blocks(items, block), block, given->parameters, given->stream);
}

static void set_configured(struct gv_device_call *call, const struct gv_hip_configured_kernel *given, const char *(*name_of)(const void *)) {
    const struct gv_hip_config *config = given->config;
    if (config) set_kernel(call, name_of(given->function), config->grid, config->block, given->parameters, config->stream);
}

static void configured_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_configured(call, &arguments->configured_kernel, name_on_host);
}

static void configured_module_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_configured(call, &arguments->configured_module_kernel, name_in_module);
}

static void graph(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    call->is_graph = true;
    set_stream(call, arguments->graph.stream);
}

/* A side that is NULL, or that `kind` says so of, is on the device. */
static void set_copy(struct gv_device_call *call, const void *to, const void *from, size_t bytes, uint32_t kind) {
    if (kind == GV_hipMemcpyHostToDevice || kind == GV_hipMemcpyDeviceToDevice) to = NULL;
    if (kind == GV_hipMemcpyDeviceToHost || kind == GV_hipMemcpyDeviceToDevice) from = NULL;
    enum gv_memory target = to ? gv_hip_memory_at(to) : GV_MEMORY_UNKNOWN, source = from ? gv_hip_memory_at(from) : GV_MEMORY_UNKNOWN;
    enum gv_direction direction = source ? (target ? GV_COPY_HTOH : GV_COPY_HTOD) : (target ? GV_COPY_DTOH : GV_COPY_DTOD);
    if (copies) GV_STORE(copies[call->correlation % COPIES], call->correlation << 16 | direction << 8 | (source ? source : target), relaxed);
    call->bytes = bytes;
}

static void copy(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_copy(call, arguments->copy.to, arguments->copy.from, arguments->copy.bytes, arguments->copy.kind);
}

static void copy_2d(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_copy_2d *given = &arguments->copy_2d;
    set_copy(call, given->to, given->from, given->width * given->height, given->kind);
}

static void to_device(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_copy(call, NULL, arguments->to_device.from, arguments->to_device.bytes, GV_hipMemcpyDefault);
}

static void from_device(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_copy(call, arguments->from_device.to, NULL, arguments->from_device.bytes, GV_hipMemcpyDefault);
}

static void within_device(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_copy(call, NULL, NULL, arguments->within_device.bytes, GV_hipMemcpyDefault);
}

static void fill(struct gv_device_call *call, const union gv_hip_arguments *arguments) { call->bytes = arguments->fill.bytes; }

static void hold(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_stream(call, arguments->hold.stream);
    gv_stream_held(call->stream);
}

static void event_wait(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    set_stream(call, arguments->event_wait.stream);
    gv_stream_awaits_event(call->stream);
}

static void device(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    (void)call;
    current_device = arguments->device.number;
}

/* These shapes read no argument. */
#define EFFECT(shape, statement)                                                           \
    static void shape(struct gv_device_call *call, const union gv_hip_arguments *unused) { \
        (void)call, (void)unused;                                                          \
        statement;                                                                         \
    }
EFFECT(hold_any, gv_stream_held(call->stream))
EFFECT(foreign_event, gv_foreign_event_opened())
EFFECT(waiting_node, gv_graph_may_wait())
EFFECT(capture_begin, gv_stream_capture(true))
EFFECT(capture_end, gv_stream_capture(false))

const struct gv_hip_call gv_hip_calls[] = {
#define GV_KIND_NOTE 0
#define plain NULL
#define query NULL, .polls = true
#define kernel kernel, .layout = GV_HIP_KERNEL
#define configured_kernel configured_kernel, .layout = GV_HIP_CONFIGURED
#define configured_module_kernel configured_module_kernel, .layout = GV_HIP_CONFIGURED
#define CALL(name, kind, shape) {.function = {#name, GV_KIND_##kind, NULL}, .describe = shape},
#include "rocm/calls.h"
};
const size_t gv_hip_call_count = GV_LENGTH(gv_hip_calls);

void gv_hip_enter(const struct gv_hip_call *traced, uint64_t correlation, const union gv_hip_arguments *arguments, void *caller) {
    struct gv_device_call call = {
        .function = &traced->function, .return_address = caller, .correlation = correlation, .stream.context = current_device + 1};
    if (traced->describe && gv_device_wanted()) {
        int error = errno;
        traced->describe(&call, arguments);
        errno = error;
    }
    if (traced->function.kind) gv_device_enter(&call);
}

/* roctracer does not tell a query's answer, so each counts as a poll that failed. */
void gv_hip_leave(const struct gv_hip_call *traced) {
    if (traced->function.kind) gv_device_leave(traced->polls);
}

void gv_hip_complete_copy(struct gv_device_record *record) {
    uint64_t noted = copies ? GV_LOAD(copies[record->correlation % COPIES], relaxed) : 0;
    if (!noted || noted >> 16 != record->correlation) return;
    /* The call is believed over the record, to which pinned host memory may be device memory. */
    record->direction = noted >> 8 & 0xff;
    record->memory = noted & 0xff;
}
