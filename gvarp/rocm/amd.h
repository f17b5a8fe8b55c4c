/* What gvarp uses of roctracer 4.1, HIP and HSA, declared once: the tracer includes this file and Python parses it with
 * cffi. It has no includes or conditionals; include <stddef.h> and <stdint.h> first.
 *
 * A constant is AMD's with GV_ in front, and a function type is AMD's function with gv_ in front. The tests compare
 * every declaration with AMD's headers. All functions that return int32_t return 0 for success. */
#pragma once

enum gv_amd_constant {
    GV_ROCTRACER_VERSION_MAJOR = 4,
    GV_ROCTRACER_VERSION_MINOR = 1,
    GV_ACTIVITY_DOMAIN_HIP_OPS = 2,
    GV_ACTIVITY_DOMAIN_HIP_API = 3,
    GV_ACTIVITY_API_PHASE_ENTER = 0,
    GV_HIP_OP_ID_DISPATCH = 0,
    GV_HIP_OP_ID_COPY = 1,

    /* A record's kind. The odd spellings are AMD's. */
    GV_kHipVdiCommandKernel = 0x11F0,
    GV_kHipVdiCommandTask = 0x11F1, /* a kernel of a graph */
    GV_kHipVdiMemcpyDeviceToHost = 0x11F3,
    GV_kHipHipVdiMemcpyHostToDevice = 0x11F4,
    GV_kHipVdiMemcpyDeviceToDevice = 0x11F5,
    GV_kHipVidMemcpyDeviceToHostRect = 0x1201,
    GV_kHipVdiMemcpyHostToDeviceRect = 0x1202,
    GV_kHipVdiMemcpyDeviceToDeviceRect = 0x1203,
    GV_kHipVdiFillMemory = 0x1207,

    GV_hipMemcpyHostToDevice = 1,
    GV_hipMemcpyDeviceToHost = 2,
    GV_hipMemcpyDeviceToDevice = 3,
    GV_hipMemcpyDefault = 4,

    GV_HSA_STATUS_ERROR = 0x1000,
    GV_HSA_AGENT_INFO_DEVICE = 17,
    GV_HSA_DEVICE_TYPE_GPU = 1,
    GV_HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = 0xA004,
    GV_HSA_AMD_AGENT_INFO_BDFID = 0xA006,
    GV_HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xA009,
    GV_HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F,
    GV_HSA_AMD_AGENT_INFO_UUID = 0xA011,
    GV_HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
    GV_HSA_EXT_POINTER_TYPE_LOCKED = 2
};

/* ---- The API callback's data ---- */

struct gv_dim3 {
    uint32_t x, y, z;
};

/* The first members of each call's arguments, which calls.h assigns to a shape. A member that ends in _value is room
 * for a copy of what the one before points to; the runtime does not fill it. */
struct gv_hip_kernel {
    const void *function;
    struct gv_dim3 grid, block;
    void **parameters, *parameters_value;
    uint32_t shared_bytes; /* or a size_t, which ends at the same place */
    void *stream;
};

struct gv_hip_module_kernel {
    const void *function;
    uint32_t grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes;
    void *stream;
    void **parameters;
};

/* Its size counts work-items, not blocks. */
struct gv_hip_item_kernel {
    const void *function;
    uint32_t items_x, items_y, items_z, block_x, block_y, block_z;
    size_t shared_bytes;
    void *stream;
    void **parameters;
};

struct gv_hip_config {
    struct gv_dim3 grid, block;
    uint64_t shared_bytes;
    void *stream;
    uint64_t unused[2];
};

struct gv_hip_configured_kernel {
    const struct gv_hip_config *config;
    struct gv_hip_config config_value;
    const void *function;
    void **parameters;
};

/* The direction is in the call's name. */
struct gv_hip_directed_copy {
    const void *to, *from;
    size_t bytes;
};

struct gv_hip_copy {
    const void *to, *from;
    size_t bytes;
    uint32_t kind;
};

struct gv_hip_copy_2d {
    const void *to;
    size_t to_pitch;
    const void *from;
    size_t from_pitch, width, height;
    uint32_t kind;
};

struct gv_hip_fill {
    const void *to;
    int32_t value;
    size_t bytes;
};

struct gv_hip_graph {
    const void *graph;
    void *stream;
};

struct gv_hip_wait {
    void *stream;
};

struct gv_hip_device {
    int32_t number;
};

union gv_hip_arguments {
    struct gv_hip_kernel kernel;
    struct gv_hip_module_kernel module_kernel;
    struct gv_hip_item_kernel item_kernel;
    struct gv_hip_configured_kernel configured_kernel, configured_module_kernel;
    struct gv_hip_directed_copy to_device, from_device, within_device;
    struct gv_hip_copy copy;
    struct gv_hip_copy_2d copy_2d;
    struct gv_hip_fill fill;
    struct gv_hip_graph graph;
    struct gv_hip_wait hold, event_wait;
    struct gv_hip_device device;
};

struct gv_hip_api_data {
    uint64_t correlation_id;
    uint32_t phase;
    union gv_hip_arguments args;
};

/* ---- roctracer ---- */

struct gv_activity_record {
    uint32_t domain, kind, op;
    uint64_t correlation_id, begin_ns, end_ns;
    int32_t device_id; /* the driver's node, not HIP's device number */
    uint64_t queue_id;
    union {
        size_t bytes;
        const char *kernel_name; /* may be NULL; valid during the buffer's callback */
    };
};

typedef void gv_api_callback(uint32_t domain, uint32_t op, const void *data, void *argument);
typedef void gv_buffer_callback(const char *begin, const char *end, void *argument);

struct gv_pool_properties {
    uint32_t mode;
    size_t buffer_size;
    void *alloc_fun, *alloc_arg;
    gv_buffer_callback *buffer_callback_fun;
    void *buffer_callback_arg;
};

typedef uint32_t gv_roctracer_version_major(void);
typedef uint32_t gv_roctracer_version_minor(void);
typedef char *gv_roctracer_error_string(void); /* the caller frees it */
typedef int32_t gv_roctracer_op_code(uint32_t domain, const char *name, uint32_t *op, uint32_t *kind);
typedef int32_t gv_roctracer_enable_op_callback(uint32_t domain, uint32_t op, gv_api_callback *callback, void *argument);
typedef int32_t gv_roctracer_disable_op_callback(uint32_t domain, uint32_t op);
typedef int32_t gv_roctracer_open_pool_expl(const struct gv_pool_properties *properties, void **pool);
typedef int32_t gv_roctracer_close_pool_expl(void *pool);
typedef int32_t gv_roctracer_enable_op_activity_expl(uint32_t domain, uint32_t op, void *pool);
typedef int32_t gv_roctracer_disable_op_activity(uint32_t domain, uint32_t op);
typedef int32_t gv_roctracer_flush_activity_expl(void *pool);
typedef int32_t gv_roctracer_next_record(const struct gv_activity_record *record, const struct gv_activity_record **next);
typedef int32_t gv_roctracer_get_timestamp(uint64_t *time_ns); /* 0 while HSA is not running */

/* ---- HIP ---- */

typedef int32_t gv_hipRuntimeGetVersion(int *version);
typedef const char *gv_hipKernelNameRef(const void *module_function);
typedef const char *gv_hipKernelNameRefByPtr(const void *host_function, void *stream);

/* ---- HSA ---- */

struct gv_hsa_agent {
    uint64_t handle;
};

struct gv_hsa_pointer_info {
    uint32_t size, type; /* the runtime fills no more than `size` bytes */
    void *agentBaseAddress, *hostBaseAddress;
    size_t sizeInBytes;
    void *userData;
    struct gv_hsa_agent agentOwner;
};

typedef int32_t gv_agent_callback(struct gv_hsa_agent agent, void *argument);

typedef int32_t gv_hsa_init(void);
typedef int32_t gv_hsa_iterate_agents(gv_agent_callback *callback, void *argument);
typedef int32_t gv_hsa_agent_get_info(struct gv_hsa_agent agent, uint32_t attribute, void *value);
typedef int32_t gv_hsa_amd_pointer_info(const void *address, struct gv_hsa_pointer_info *info, void *allocator,
                                        uint32_t *agent_count, struct gv_hsa_agent **agents);
