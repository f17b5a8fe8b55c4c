/* From a HIP call's arguments to what its device record lacks: grid, block, parameters and the kind of memory. */
#include <dlfcn.h>

#include "hip/hip.h"

#define COPIES (1 << 17) /* as many as the launches that are remembered */

static gv_hipKernelNameRef *module_function_name;
static gv_hipKernelNameRefByPtr *host_function_name;
/* By correlation id: that id, a byte of direction and a byte of memory. */
static _Atomic uint64_t copies[COPIES];

void gv_hip_bind_names(void *hip) {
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

static void set_kernel(struct gv_device_call *call, const char *name, struct gv_dim3 grid, struct gv_dim3 block, void **parameters) {
    call->kernel = gv_kernel_named(name);
    call->function = gv_kernel_launcher(call->kernel, call->function);
    call->arguments.pointers = parameters;
    call->grid[0] = grid.x, call->grid[1] = grid.y, call->grid[2] = grid.z;
    call->block[0] = block.x, call->block[1] = block.y, call->block[2] = block.z;
}

static void kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_kernel *given = &arguments->kernel;
    set_kernel(call, name_on_host(given->function), given->grid, given->block, given->parameters);
}

static void module_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_module_kernel *given = &arguments->module_kernel;
    set_kernel(call, name_in_module(given->function), (struct gv_dim3){given->grid_x, given->grid_y, given->grid_z},
               (struct gv_dim3){given->block_x, given->block_y, given->block_z}, given->parameters);
}

static uint32_t blocks(uint32_t items, uint32_t per_block) { return per_block ? items / per_block + !!(items % per_block) : 0; }

static void item_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_item_kernel *given = &arguments->item_kernel;
    struct gv_dim3 block = {given->block_x, given->block_y, given->block_z};
    struct gv_dim3 grid = {blocks(given->items_x, block.x), blocks(given->items_y, block.y), blocks(given->items_z, block.z)};
    set_kernel(call, name_in_module(given->function), grid, block, given->parameters);
}

static void configured_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_configured_kernel *given = &arguments->configured_kernel;
    if (given->config) set_kernel(call, name_on_host(given->function), given->config->grid, given->config->block, given->parameters);
}

static void configured_module_kernel(struct gv_device_call *call, const union gv_hip_arguments *arguments) {
    const struct gv_hip_configured_kernel *given = &arguments->configured_module_kernel;
    if (given->config) set_kernel(call, name_in_module(given->function), given->config->grid, given->config->block, given->parameters);
}

/* A side that is NULL, or that `kind` says so of, is on the device. */
static void set_copy(struct gv_device_call *call, const void *to, const void *from, size_t bytes, uint32_t kind) {
    if (kind == GV_hipMemcpyHostToDevice || kind == GV_hipMemcpyDeviceToDevice) to = NULL;
    if (kind == GV_hipMemcpyDeviceToHost || kind == GV_hipMemcpyDeviceToDevice) from = NULL;
    enum gv_memory target = to ? gv_hip_memory_at(to) : GV_MEMORY_UNKNOWN, source = from ? gv_hip_memory_at(from) : GV_MEMORY_UNKNOWN;
    enum gv_direction direction = source ? (target ? GV_COPY_HTOH : GV_COPY_HTOD) : (target ? GV_COPY_DTOH : GV_COPY_DTOD);
    GV_STORE(copies[call->correlation % COPIES], call->correlation << 16 | direction << 8 | (source ? source : target), relaxed);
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

const struct gv_hip_call gv_hip_calls[] = {
#define plain NULL
#define query NULL, .polls = true
#define CALL(name, kind, shape) {.function = {#name, GV_KIND_##kind, NULL}, .describe = shape},
#include "rocm/calls.h"
};
const size_t gv_hip_call_count = GV_LENGTH(gv_hip_calls);

void gv_hip_enter(const struct gv_hip_call *traced, uint64_t correlation, const union gv_hip_arguments *arguments, void *caller) {
    struct gv_device_call call = {.function = &traced->function, .return_address = caller, .correlation = correlation};
    if (traced->describe && gv_device_wanted()) {
        int error = errno;
        traced->describe(&call, arguments);
        errno = error;
    }
    gv_device_enter(&call);
}

void gv_hip_complete_copy(struct gv_device_record *record) {
    uint64_t noted = GV_LOAD(copies[record->correlation % COPIES], relaxed);
    if (!noted || noted >> 16 != record->correlation) return;
    /* The call is believed over the record, to which pinned host memory may be device memory. */
    record->direction = noted >> 8 & 0xff;
    record->memory = noted & 0xff;
}
