// rocprofiler-sdk's headers. The copy in triton's wheel is cut down, so what it lacks is declared here; with a whole
// installation on the include path, AMD's own declarations take the place of these.
#pragma once
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/hip/api_args.h>
#include <rocprofiler-sdk/hip/runtime_api_id.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/version.h>

#if __has_include(<rocprofiler-sdk/context.h>)
#include <rocprofiler-register/rocprofiler-register.h>
#include <rocprofiler-sdk/rocprofiler.h>
#else
#include <rocprofiler-sdk/marker/api_args.h>
extern "C" {
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>

struct rocprofiler_buffer_tracing_memory_copy_record_t {
    uint64_t size;
    rocprofiler_buffer_tracing_kind_t kind;
    rocprofiler_memory_copy_operation_t operation;
    rocprofiler_async_correlation_id_t correlation_id;
    uint64_t thread_id, start_timestamp, end_timestamp;
    rocprofiler_agent_id_t dst_agent_id, src_agent_id;
    uint64_t bytes;
};

rocprofiler_status_t rocprofiler_get_version(uint32_t *, uint32_t *, uint32_t *);
rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t *);
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t,
                                                                            rocprofiler_tracing_operation_t, const char **, uint64_t *);
int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, void *);
}
#endif
