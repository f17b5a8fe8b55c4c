/* What we use of rocprofiler-sdk 1, so that the tracer builds without its headers. A constant is AMD's with GV_ in
 * front, a function type is AMD's function with gv_ in front, and a struct stops at the last member that we read.
 * tests/hip/standins/sdk_check.cpp compares all of it with AMD's headers. Functions return 0 for success. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "rocm/amd.h"

enum {
    GV_ROCPROFILER_VERSION_MAJOR = 1,
    GV_ROCPROFILER_CALLBACK_PHASE_ENTER = 1,
    GV_ROCPROFILER_CALLBACK_PHASE_LOAD = 1,
    GV_ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API = 5,
    GV_ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT = 10,
    GV_ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER = 2,
    GV_ROCPROFILER_BUFFER_CATEGORY_TRACING = 1,
    GV_ROCPROFILER_BUFFER_POLICY_DISCARD = 1,
    GV_ROCPROFILER_BUFFER_TRACING_MEMORY_COPY = 10,
    GV_ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH = 11,
    GV_ROCPROFILER_MEMORY_COPY_HOST_TO_HOST = 1,
    GV_ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE = 2,
    GV_ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST = 3,
    GV_ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE = 4,
    GV_ROCPROFILER_AGENT_INFO_VERSION_0 = 1,
    GV_ROCPROFILER_AGENT_TYPE_GPU = 2,
};

/* ---- Callbacks ---- */

/* A call's arguments lie as in roctracer's data, but for these two shapes, which have no room for copies here. */
struct gv_sdk_kernel {
    const void *function;
    struct gv_dim3 grid, block;
    void **parameters;
    size_t unused;
    void *stream;
};

struct gv_sdk_configured_kernel {
    const struct gv_hip_config *config;
    const void *function;
    void **parameters;
};

struct gv_sdk_hip_call {
    uint64_t size;
    union {
        struct gv_sdk_kernel kernel;
        struct gv_sdk_configured_kernel configured_kernel;
        union gv_hip_arguments others;
    } args;
};

struct gv_sdk_kernel_symbol {
    uint64_t size, kernel_id, code_object_id;
    const char *kernel_name; /* ends in .kd; valid until the symbol is unloaded */
};

/* Passed by value. */
struct gv_sdk_callback {
    uint64_t context_id, thread_id, correlation_id, unused[2];
    uint32_t kind;
    int32_t operation;
    uint32_t phase;
    const void *payload;
};

/* ---- Buffers ---- */

struct gv_sdk_header {
    uint32_t category, kind;
    const void *payload;
};

struct gv_sdk_dispatch {
    uint64_t size;
    uint32_t kind, operation;
    uint64_t correlation_id, unused_1[2], start_timestamp, end_timestamp;
    uint64_t unused_2, agent_id, queue_id, kernel_id, unused_3[2];
    struct gv_dim3 workgroup_size, grid_size; /* both count work-items */
};

struct gv_sdk_copy {
    uint64_t size;
    uint32_t kind, operation;
    uint64_t correlation_id, unused[2], start_timestamp, end_timestamp;
    uint64_t dst_agent_id, src_agent_id, bytes;
};

struct gv_sdk_agent {
    uint64_t size, id;
    uint32_t type, unused[65];
    uint32_t node_id; /* the driver's */
};

/* ---- Functions ---- */

struct gv_sdk_client {
    size_t size;
    const char *name;
};

struct gv_sdk_tool {
    size_t size;
    int (*initialize)(void *finalizer, void *data);
    void (*finalize)(void *data);
    void *tool_data;
};

typedef struct gv_sdk_tool *gv_sdk_configure(uint32_t version, const char *version_text, uint32_t priority, struct gv_sdk_client *client);
typedef void gv_sdk_on_call(struct gv_sdk_callback record, uint64_t *own_data, void *argument);
typedef void gv_sdk_on_buffer(uint64_t context, uint64_t buffer, struct gv_sdk_header **headers, size_t count, void *argument,
                              uint64_t dropped_so_far);
typedef int32_t gv_sdk_on_agents(uint32_t version, const struct gv_sdk_agent **agents, size_t count, void *argument);

typedef int32_t gv_rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch);
typedef int32_t gv_rocprofiler_force_configure(gv_sdk_configure *configure);
typedef int32_t gv_rocprofiler_get_timestamp(uint64_t *time_ns);
typedef int32_t gv_rocprofiler_query_available_agents(uint32_t version, gv_sdk_on_agents *callback, size_t agent_bytes, void *argument);
typedef int32_t gv_rocprofiler_create_context(uint64_t *context);
typedef int32_t gv_rocprofiler_start_context(uint64_t context);
typedef int32_t gv_rocprofiler_create_buffer(uint64_t context, size_t bytes, size_t watermark_bytes, uint32_t policy,
                                             gv_sdk_on_buffer *callback, void *argument, uint64_t *buffer);
typedef int32_t gv_rocprofiler_flush_buffer(uint64_t buffer);
typedef int32_t gv_rocprofiler_query_callback_tracing_kind_operation_name(uint32_t kind, int32_t operation, const char **name, uint64_t *length);
typedef int32_t gv_rocprofiler_configure_callback_tracing_service(uint64_t context, uint32_t kind, const int32_t *operations, size_t count,
                                                                  gv_sdk_on_call *callback, void *argument);
typedef int32_t gv_rocprofiler_configure_buffer_tracing_service(uint64_t context, uint32_t kind, const int32_t *operations, size_t count,
                                                                uint64_t buffer);
typedef int32_t gv_rocprofiler_register_library_api_table(const char *library, void *import, uint32_t version, void **tables, uint64_t count,
                                                          void *id);
