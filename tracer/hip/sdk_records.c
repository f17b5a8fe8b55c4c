/* From rocprofiler-sdk's callbacks and records to the device API's terms. */
#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/state.h"
#include "hip/sdk.h"

#define PER_THREAD_SUFFIX "_spt" /* of a call in a program that has a default stream for each thread */
#define SYMBOL_SUFFIX ".kd"
/* HIP carries out memsets and many copies with kernels of its own. */
#define COPY_KERNEL "__amd_rocclr_copy"
#define MEMSET_KERNEL "__amd_rocclr_fill"

/* Libraries load a hundred thousand kernels and run a few, so a name is copied only once its kernel has run. */
struct symbol {
    const char *name; /* NULL once it is unloaded */
    struct gv_kernel *kernel;
    enum gv_kind kind;
};

static const struct gv_hip_call *by_operation[GV_MAX_SDK_OPERATIONS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gv_map symbols, gpu_nodes; /* by the SDK's ids; a node is stored plus 1 */

bool gv_sdk_register_call(int32_t operation, const char *name) {
    for (const struct gv_hip_call *call = gv_hip_calls; call < gv_hip_calls + gv_hip_call_count; call++) {
        size_t length = strlen(call->function.name);
        if (strncmp(name, call->function.name, length) || (name[length] && strcmp(name + length, PER_THREAD_SUFFIX))) continue;
        by_operation[operation] = call;
        return true;
    }
    return false;
}

void gv_sdk_on_hip_call(struct gv_sdk_callback record, uint64_t *own_data, void *unused) {
    (void)own_data, (void)unused;
    const struct gv_hip_call *call = (uint32_t)record.operation < GV_MAX_SDK_OPERATIONS ? by_operation[record.operation] : NULL;
    if (!call) return;
    if (record.phase != GV_ROCPROFILER_CALLBACK_PHASE_ENTER) return gv_hip_leave(call);
    const struct gv_sdk_hip_call *data = record.payload;
    const struct gv_sdk_kernel *plain = &data->args.kernel;
    const struct gv_sdk_configured_kernel *configured = &data->args.configured_kernel;
    union gv_hip_arguments converted;
    if (call->layout == GV_HIP_KERNEL)
        converted.kernel = (struct gv_hip_kernel){plain->function, plain->grid, plain->block, plain->parameters, .stream = plain->stream};
    else if (call->layout == GV_HIP_CONFIGURED)
        converted.configured_kernel =
            (struct gv_hip_configured_kernel){configured->config, .function = configured->function, .parameters = configured->parameters};
    gv_hip_enter(call, record.correlation_id, call->layout ? &converted : &data->args.others, __builtin_return_address(0));
}

void gv_sdk_on_kernel_symbol(struct gv_sdk_callback record, uint64_t *own_data, void *unused) {
    (void)own_data, (void)unused;
    if (!gv_device_wanted() || record.operation != GV_ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) return;
    GV_PROTECT_CALLER;
    const struct gv_sdk_kernel_symbol *given = record.payload;
    uint64_t key = gv_hash(1, given->kernel_id);
    pthread_mutex_lock(&lock);
    struct symbol *symbol = (void *)(uintptr_t)gv_map_get(&symbols, key);
    if (!symbol && (symbol = calloc(1, sizeof *symbol)) && !gv_map_put(&symbols, key, (uintptr_t)symbol)) free(symbol), symbol = NULL;
    if (symbol) symbol->name = record.phase == GV_ROCPROFILER_CALLBACK_PHASE_LOAD ? given->kernel_name : NULL;
    pthread_mutex_unlock(&lock);
}

int32_t gv_sdk_note_agents(uint32_t version, const struct gv_sdk_agent **agents, size_t count, void *unused) {
    (void)version, (void)unused;
    for (size_t i = 0; i < count; i++)
        if (agents[i]->type == GV_ROCPROFILER_AGENT_TYPE_GPU) gv_map_put(&gpu_nodes, gv_hash(1, agents[i]->id), agents[i]->node_id + 1ULL);
    return 0;
}

/* -1 for a CPU. */
static int32_t gpu_node(uint64_t agent) { return (int32_t)gv_map_get(&gpu_nodes, gv_hash(1, agent)) - 1; }

static void resolve(struct symbol *symbol) {
    char name[GV_MAX_NAME_BYTES + 1] = "";
    size_t length = strlen(symbol->name), suffix = strlen(SYMBOL_SUFFIX);
    if (length > suffix && !strcmp(symbol->name + length - suffix, SYMBOL_SUFFIX)) length -= suffix;
    memcpy(name, symbol->name, length < GV_MAX_NAME_BYTES ? length : GV_MAX_NAME_BYTES);
    symbol->kernel = gv_kernel_named(name);
    symbol->kind = strstr(name, COPY_KERNEL) ? GV_KIND_COPY : strstr(name, MEMSET_KERNEL) ? GV_KIND_MEMSET : GV_KIND_KERNEL;
}

static struct gv_device_record from_dispatch(const struct gv_sdk_dispatch *dispatch) {
    struct gv_dim3 block = dispatch->workgroup_size, grid = gv_hip_blocks(dispatch->grid_size, block);
    struct gv_device_record record = {
        .kind = GV_KIND_KERNEL, .start_ns = dispatch->start_timestamp, .end_ns = dispatch->end_timestamp,
        .correlation = dispatch->correlation_id, .device = gv_hip_device(gpu_node(dispatch->agent_id)), .stream = dispatch->queue_id,
        .grid = {grid.x, grid.y, grid.z}, .block = {block.x, block.y, block.z}};
    pthread_mutex_lock(&lock);
    struct symbol *symbol = (void *)(uintptr_t)gv_map_get(&symbols, gv_hash(1, dispatch->kernel_id));
    if (symbol && symbol->name && !symbol->kernel) resolve(symbol);
    if (symbol && symbol->kernel) record.kernel = symbol->kernel, record.kind = symbol->kind;
    pthread_mutex_unlock(&lock);
    return record;
}

static struct gv_device_record from_copy(const struct gv_sdk_copy *copy) {
    static const enum gv_direction directions[] = {
        [GV_ROCPROFILER_MEMORY_COPY_HOST_TO_HOST] = GV_COPY_HTOH, [GV_ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE] = GV_COPY_HTOD,
        [GV_ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST] = GV_COPY_DTOH, [GV_ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE] = GV_COPY_DTOD};
    int32_t source = gpu_node(copy->src_agent_id), node = source >= 0 ? source : gpu_node(copy->dst_agent_id);
    return (struct gv_device_record){
        .kind = GV_KIND_COPY, .start_ns = copy->start_timestamp, .end_ns = copy->end_timestamp, .correlation = copy->correlation_id,
        .device = node >= 0 ? gv_hip_device(node) : 0, .bytes = copy->bytes,
        .direction = copy->operation < GV_LENGTH(directions) ? directions[copy->operation] : GV_COPY_OTHER};
}

void gv_sdk_on_record(const struct gv_sdk_header *header, const struct gv_hip_clock *clock) {
    bool is_dispatch = header->kind == GV_ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH;
    if (header->category != GV_ROCPROFILER_BUFFER_CATEGORY_TRACING || (!is_dispatch && header->kind != GV_ROCPROFILER_BUFFER_TRACING_MEMORY_COPY))
        return;
    struct gv_device_record record = is_dispatch ? from_dispatch(header->payload) : from_copy(header->payload);
    record.start_ns = gv_hip_monotonic_ns(clock, record.start_ns);
    record.end_ns = gv_hip_monotonic_ns(clock, record.end_ns);
    if (record.kind == GV_KIND_COPY) gv_hip_complete_copy(&record);
    gv_device_submit(&record);
}
