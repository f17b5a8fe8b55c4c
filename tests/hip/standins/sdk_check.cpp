// Compiles only if the tracer's declarations of rocprofiler-sdk are AMD's. sdk_calls.h has a line for each argument read.
#include <type_traits>

#include "hip/sdk_abi.h"
#include "sdk_headers.h"

#define CONSTANT(name) static_assert((int)GV_ROCPROFILER_##name == (int)ROCPROFILER_##name);
CONSTANT(VERSION_MAJOR) CONSTANT(CALLBACK_PHASE_ENTER) CONSTANT(CALLBACK_PHASE_LOAD) CONSTANT(CALLBACK_TRACING_HIP_RUNTIME_API)
CONSTANT(CALLBACK_TRACING_CODE_OBJECT) CONSTANT(CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) CONSTANT(BUFFER_CATEGORY_TRACING)
CONSTANT(BUFFER_POLICY_DISCARD) CONSTANT(BUFFER_TRACING_MEMORY_COPY) CONSTANT(BUFFER_TRACING_KERNEL_DISPATCH)
CONSTANT(MEMORY_COPY_HOST_TO_HOST) CONSTANT(MEMORY_COPY_HOST_TO_DEVICE) CONSTANT(MEMORY_COPY_DEVICE_TO_HOST)
CONSTANT(MEMORY_COPY_DEVICE_TO_DEVICE) CONSTANT(AGENT_INFO_VERSION_0) CONSTANT(AGENT_TYPE_GPU)
static_assert(ROCPROFILER_STATUS_SUCCESS == 0 && ROCPROFILER_HIP_RUNTIME_API_ID_NONE == -1);

#define SIZE(type, member) sizeof(((type *)0)->member)
#define SAME(A, a, B, b) static_assert(offsetof(A, a) == offsetof(B, b) && SIZE(A, a) == SIZE(B, b));
#define NAMED(A, B, member) SAME(A, member, B, member)

using Callback = rocprofiler_callback_tracing_record_t;
static_assert(sizeof(gv_sdk_callback) == sizeof(Callback));
SAME(gv_sdk_callback, correlation_id, Callback, correlation_id.internal)
NAMED(gv_sdk_callback, Callback, operation) NAMED(gv_sdk_callback, Callback, phase) NAMED(gv_sdk_callback, Callback, payload)

using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
NAMED(gv_sdk_kernel_symbol, Symbol, kernel_id) NAMED(gv_sdk_kernel_symbol, Symbol, kernel_name)

using Header = rocprofiler_record_header_t;
NAMED(gv_sdk_header, Header, category) NAMED(gv_sdk_header, Header, kind) NAMED(gv_sdk_header, Header, payload)

using Dispatch = rocprofiler_buffer_tracing_kernel_dispatch_record_t;
#define INFO(member) SAME(gv_sdk_dispatch, member, Dispatch, dispatch_info.member)
SAME(gv_sdk_dispatch, correlation_id, Dispatch, correlation_id.internal)
NAMED(gv_sdk_dispatch, Dispatch, start_timestamp) NAMED(gv_sdk_dispatch, Dispatch, end_timestamp)
INFO(agent_id) INFO(queue_id) INFO(kernel_id) INFO(workgroup_size) INFO(grid_size) INFO(grid_size.y) INFO(grid_size.z)

using Copy = rocprofiler_buffer_tracing_memory_copy_record_t;
SAME(gv_sdk_copy, correlation_id, Copy, correlation_id.internal)
NAMED(gv_sdk_copy, Copy, operation) NAMED(gv_sdk_copy, Copy, start_timestamp) NAMED(gv_sdk_copy, Copy, end_timestamp)
NAMED(gv_sdk_copy, Copy, dst_agent_id) NAMED(gv_sdk_copy, Copy, src_agent_id) NAMED(gv_sdk_copy, Copy, bytes)

using Agent = rocprofiler_agent_v0_t;
static_assert(sizeof(gv_sdk_agent) <= sizeof(Agent));
NAMED(gv_sdk_agent, Agent, id) NAMED(gv_sdk_agent, Agent, type) NAMED(gv_sdk_agent, Agent, node_id)

using Tool = rocprofiler_tool_configure_result_t;
static_assert(sizeof(gv_sdk_tool) == sizeof(Tool));
NAMED(gv_sdk_tool, Tool, size) NAMED(gv_sdk_tool, Tool, initialize) NAMED(gv_sdk_tool, Tool, finalize)
NAMED(gv_sdk_client, rocprofiler_client_id_t, name)

using Call = rocprofiler_callback_tracing_hip_api_data_t;
#include "sdk_calls.h"

template <class A, class B> constexpr bool alike() {
    if constexpr (std::is_void_v<A> || std::is_void_v<B>) return std::is_same_v<A, B>;
    else return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;
}
template <class R, class... A, class S, class... B> constexpr bool passed_alike(R (*)(A...), S (*)(B...)) {
    return alike<R, S>() && (alike<A, B>() && ...);
}
#define CALLBACK(ours, theirs) static_assert(passed_alike((ours *)0, (theirs)0));
CALLBACK(gv_sdk_configure, rocprofiler_configure_func_t) CALLBACK(gv_sdk_on_call, rocprofiler_callback_tracing_cb_t)
CALLBACK(gv_sdk_on_buffer, rocprofiler_buffer_tracing_cb_t) CALLBACK(gv_sdk_on_agents, rocprofiler_query_available_agents_cb_t)
static_assert(passed_alike(gv_sdk_tool{}.initialize, Tool{}.initialize) && passed_alike(gv_sdk_tool{}.finalize, Tool{}.finalize));

#define FUNCTION(name) static_assert(passed_alike((gv_rocprofiler_##name *)0, rocprofiler_##name));
FUNCTION(get_version) FUNCTION(force_configure) FUNCTION(get_timestamp) FUNCTION(query_available_agents) FUNCTION(create_context)
FUNCTION(start_context) FUNCTION(create_buffer) FUNCTION(flush_buffer) FUNCTION(query_callback_tracing_kind_operation_name)
FUNCTION(configure_callback_tracing_service) FUNCTION(configure_buffer_tracing_service) FUNCTION(register_library_api_table)
