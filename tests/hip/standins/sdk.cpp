// Stands in for librocprofiler-sdk.so, on AMD's headers. It hears of calls and work as the stand-in roctracer does, and
// reports them in the SDK's way: names come with code objects, grids count work-items, times are CLOCK_BOOTTIME, and
// memsets and copies within a GPU are kernels of HIP's own.
#include <roctracer/roctracer_hip.h>

#include <hip/amd_detail/hip_runtime_prof.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "sdk_headers.h"
#include "standin.h"

using Status = rocprofiler_status_t;
static const Status OK = ROCPROFILER_STATUS_SUCCESS, REFUSED = ROCPROFILER_STATUS_ERROR;
static const char *const names[] = {
#include "sdk_names.h"
};

struct Geometry { rocprofiler_dim3_t items, block; };
static struct State {
    std::mutex lock;
    rocprofiler_tool_configure_result_t *tool;
    bool configuring, configured, started;
    std::map<std::string, int> wanted_calls;
    std::set<int> wanted_records;
    rocprofiler_callback_tracing_cb_t on_call, on_symbol;
    rocprofiler_buffer_tracing_cb_t on_buffer;
    std::map<std::string, uint64_t> kernel_ids;
    std::map<uint64_t, Geometry> geometries;
    std::deque<rocprofiler_buffer_tracing_kernel_dispatch_record_t> dispatches;
    std::deque<rocprofiler_buffer_tracing_memory_copy_record_t> copies;
    uint64_t dropped;
} &state = *new State();

static rocprofiler_agent_id_t agent_of(int node) { return {9000u + node}; }
static rocprofiler_dim3_t dims(dim3 given) { return {given.x, given.y, given.z}; }
static Geometry geometry(rocprofiler_dim3_t grid, rocprofiler_dim3_t block) { return {{grid.x * block.x, grid.y * block.y, grid.z * block.z}, block}; }

static uint64_t boot_ns(uint64_t hsa_ns) {
    static const int64_t offset_ns = [] {
        rocprofiler_timestamp_t now;
        rocprofiler_get_timestamp(&now);
        return now - standin_timestamp(monotonic_ns());
    }();
    return hsa_ns ? hsa_ns + offset_ns : 0;
}

static Geometry translate(uint32_t op, const decltype(hip_api_data_t::args) &from, rocprofiler_hip_api_args_t &to) {
    memcpy((void *)&to, &from, std::min(sizeof to, sizeof from));
    if (op == HIP_API_ID_hipLaunchKernel) {
        auto &given = from.hipLaunchKernel;
        to.hipLaunchKernel = {given.function_address, dims(given.numBlocks), dims(given.dimBlocks), given.args, given.sharedMemBytes, given.stream};
        return geometry(dims(given.numBlocks), dims(given.dimBlocks));
    } else if (op == HIP_API_ID_hipLaunchKernelExC) {
        auto &given = to.hipLaunchKernelExC = {from.hipLaunchKernelExC.config, from.hipLaunchKernelExC.fPtr, from.hipLaunchKernelExC.args};
        if (given.config) return geometry(dims(given.config->gridDim), dims(given.config->blockDim));
    } else if (op == HIP_API_ID_hipDrvLaunchKernelEx) {
        auto &given = from.hipDrvLaunchKernelEx;
        auto *c = (to.hipDrvLaunchKernelEx = {given.config, given.f, given.params, given.extra}).config;
        return geometry({c->gridDimX, c->gridDimY, c->gridDimZ}, {c->blockDimX, c->blockDimY, c->blockDimZ});
    } else if (op == HIP_API_ID_hipModuleLaunchKernel) {
        auto &m = to.hipModuleLaunchKernel;
        return geometry({m.gridDimX, m.gridDimY, m.gridDimZ}, {m.blockDimX, m.blockDimY, m.blockDimZ});
    } else if (op == HIP_API_ID_hipExtModuleLaunchKernel) {
        auto &m = to.hipExtModuleLaunchKernel;
        return {{m.globalWorkSizeX, m.globalWorkSizeY, m.globalWorkSizeZ}, {m.localWorkSizeX, m.localWorkSizeY, m.localWorkSizeZ}};
    }
    return geometry({2, 2, 2}, {8, 1, 1}); // of a graph's kernels and HIP's own
}

static void on_call(uint32_t op, const hip_api_data_t &given) {
    auto wanted = state.wanted_calls.find(std::string(hip_api_name(op)) + (getenv("STANDIN_PER_THREAD") && op == HIP_API_ID_hipLaunchKernel ? "_spt" : ""));
    if (wanted == state.wanted_calls.end()) return;
    rocprofiler_callback_tracing_hip_api_data_t data = {sizeof data};
    Geometry found = translate(op, given.args, data.args);
    std::lock_guard{state.lock}, state.geometries[given.correlation_id] = found;
    auto phase = given.phase == ACTIVITY_API_PHASE_ENTER ? ROCPROFILER_CALLBACK_PHASE_ENTER : ROCPROFILER_CALLBACK_PHASE_EXIT;
    rocprofiler_user_data_t own = {};
    state.on_call({{1}, 2, {given.correlation_id, {3}, 4}, ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, wanted->second, phase, &data}, &own, nullptr);
}

static uint64_t kernel_id(const char *name) {
    auto [entry, is_new] = state.kernel_ids.emplace(name + std::string(".kd"), 100 + state.kernel_ids.size());
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t symbol = {sizeof symbol, entry->second, 1, entry->first.c_str()};
    rocprofiler_user_data_t own = {};
    if (is_new)
        state.on_symbol({{1}, 2, {}, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER,
                         ROCPROFILER_CALLBACK_PHASE_LOAD, &symbol}, &own, nullptr);
    return entry->second;
}

static void on_work(const activity_record_t &given) {
    std::lock_guard held(state.lock);
    const char *name = given.op == HIP_OP_ID_DISPATCH             ? given.kernel_name
                       : given.kind == kHipVdiFillMemory           ? "__amd_rocclr_fillBufferAligned"
                       : given.kind == kHipVdiMemcpyDeviceToDevice ? "__amd_rocclr_copyBuffer"
                                                                   : nullptr;
    rocprofiler_async_correlation_id_t correlation = {given.correlation_id, {3}};
    uint64_t start = boot_ns(given.begin_ns), end = boot_ns(given.end_ns);
    if (standin_drops(given.op == HIP_OP_ID_DISPATCH)) {
        state.dropped++;
    } else if (name && state.wanted_records.count(ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH)) {
        Geometry shape = state.geometries[given.correlation_id];
        state.dispatches.push_back({sizeof state.dispatches[0], ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_COMPLETE, correlation, 2,
                                    start, end, {128, agent_of(given.device_id), {given.queue_id}, kernel_id(name), 5, 6, 7, shape.block, shape.items}});
    } else if (given.op == HIP_OP_ID_COPY && state.wanted_records.count(ROCPROFILER_BUFFER_TRACING_MEMORY_COPY)) {
        bool to_gpu = given.kind == kHipHipVdiMemcpyHostToDevice;
        state.copies.push_back({sizeof state.copies[0], ROCPROFILER_BUFFER_TRACING_MEMORY_COPY,
                                to_gpu ? ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE : ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST, correlation, 2, start, end,
                                agent_of(to_gpu * given.device_id), agent_of(!to_gpu * given.device_id), given.bytes});
    }
}

static void hook(uint32_t domain, uint32_t op, void *data) {
    if (state.started) domain == ACTIVITY_DOMAIN_HIP_API ? on_call(op, *(hip_api_data_t *)data) : on_work(*(activity_record_t *)data);
}

extern "C" void rocprofiler_set_api_table(const char *library, void **tables) {
    if (!strcmp(library, "hip")) *(Hook **)tables[0] = hook;
}

Status rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    if (state.configured || getenv("STANDIN_LOCKED")) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    atexit([] { state.started = false, state.tool->finalize(state.tool->tool_data); });
    rocprofiler_client_id_t client = {sizeof client, nullptr, 1};
    state.configured = state.configuring = true;
    state.tool = configure(ROCPROFILER_VERSION, ROCPROFILER_VERSION_STRING, 0, &client);
    state.tool->initialize(nullptr, state.tool->tool_data);
    return state.configuring = false, OK;
}

Status rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    return *major = getenv("STANDIN_OLD_SDK") ? 0 : ROCPROFILER_VERSION_MAJOR, *minor = ROCPROFILER_VERSION_MINOR, *patch = 0, OK;
}

Status rocprofiler_get_timestamp(rocprofiler_timestamp_t *time) {
    timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return *time = (now.tv_sec + 3600) * 1000000000ULL + now.tv_nsec, OK; // as after an hour's suspension
}

Status rocprofiler_query_available_agents(rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback, size_t bytes, void *data) {
    rocprofiler_agent_v0_t agents[5] = {};
    const void *pointers[5];
    for (int node = 0; node < 5; node++) {
        agents[node].id = agent_of(node), agents[node].node_id = node, pointers[node] = &agents[node];
        agents[node].type = node < node_of(0) ? ROCPROFILER_AGENT_TYPE_CPU : ROCPROFILER_AGENT_TYPE_GPU;
    }
    return version == ROCPROFILER_AGENT_INFO_VERSION_0 && bytes <= sizeof agents[0] ? callback(version, pointers, 5, data) : REFUSED;
}

Status rocprofiler_create_context(rocprofiler_context_id_t *context) { return context->handle ? REFUSED : (context->handle = 1, OK); }
Status rocprofiler_start_context(rocprofiler_context_id_t context) { return (state.started = context.handle == 1) ? OK : REFUSED; }

Status rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t kind, rocprofiler_tracing_operation_t operation,
                                                              const char **name, uint64_t *) {
    bool known = kind == ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API && (size_t)operation < std::size(names);
    return known ? (*name = names[operation], OK) : ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND;
}

Status rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t, rocprofiler_callback_tracing_kind_t kind,
                                                      const rocprofiler_tracing_operation_t *operations, size_t count,
                                                      rocprofiler_callback_tracing_cb_t callback, void *) {
    if (kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT) state.on_symbol = callback;
    for (size_t i = 0; kind == ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API && i < count; i++)
        state.on_call = callback, state.wanted_calls[names[operations[i]]] = operations[i];
    return state.configuring ? OK : ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
}

Status rocprofiler_create_buffer(rocprofiler_context_id_t, size_t bytes, size_t watermark, rocprofiler_buffer_policy_t,
                                 rocprofiler_buffer_tracing_cb_t callback, void *, rocprofiler_buffer_id_t *buffer) {
    return state.on_buffer = callback, buffer->handle = 7, watermark <= bytes && !getenv("STANDIN_SDK_REFUSES") ? OK : REFUSED;
}

Status rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t, rocprofiler_buffer_tracing_kind_t kind,
                                                    const rocprofiler_tracing_operation_t *, size_t, rocprofiler_buffer_id_t buffer) {
    return state.wanted_records.insert(kind), state.configuring && buffer.handle == 7 ? OK : REFUSED;
}

Status rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer) {
    std::lock_guard held(state.lock);
    std::deque<rocprofiler_record_header_t> headers;
    std::vector<rocprofiler_record_header_t *> pointers;
    auto add = [&](auto &record) {
        pointers.push_back(&headers.emplace_back());
        headers.back().category = ROCPROFILER_BUFFER_CATEGORY_TRACING, headers.back().kind = record.kind, headers.back().payload = &record;
    };
    for (auto &record : state.dispatches) add(record);
    for (auto &record : state.copies) add(record);
    if (!pointers.empty()) std::thread(state.on_buffer, rocprofiler_context_id_t{1}, buffer, pointers.data(), pointers.size(), nullptr, state.dropped).join();
    state.dispatches.clear(), state.copies.clear();
    return OK;
}
