/* What we use of CUDA's, CUPTI's and NVML's binary interfaces, so that the tracer builds without their headers.
 * tests/gpu checks it against the headers of CUDA 12 and 13. A struct stops at the last field that we read. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    GV_CUDA_ERROR_NOT_READY = 600,
    GV_CU_LAUNCH_PARAM_BUFFER_POINTER = 1,
    GV_CU_LAUNCH_PARAM_BUFFER_SIZE = 2,

    GV_CUPTI_ERROR_NOT_INITIALIZED = 15,
    GV_CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
    GV_CUPTI_CB_DOMAIN_DRIVER_API = 1,
    GV_CUPTI_API_ENTER = 0,
    GV_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,

    GV_CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    GV_CUPTI_ACTIVITY_KIND_MEMSET = 2,
    GV_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    GV_CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,

    GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOD = 1,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOH = 2,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOA = 3,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOH = 4,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOA = 5,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_ATOD = 6,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOA = 7,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_DTOD = 8,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_HTOH = 9,
    GV_CUPTI_ACTIVITY_MEMCPY_KIND_PTOP = 10,

    GV_CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = 1,
    GV_CUPTI_ACTIVITY_MEMORY_KIND_PINNED = 2,
    GV_CUPTI_ACTIVITY_MEMORY_KIND_MANAGED = 5,
    GV_CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC = 7,

    GV_NVML_CLOCK_SM = 1,
    GV_NVML_CLOCK_MEM = 2,
    GV_NVML_DEVICE_MIG_ENABLE = 1,
};

struct gv_cupti_callback {
    int32_t site;
    const char *function_name;
    const void *parameters;
    const int32_t *result;
    const char *symbol_name;
    void *context;
    uint32_t context_id;
    uint64_t *own_data; /* kept from a call's entry to its return */
    uint32_t correlation;
};

struct gv_cupti_kernel {
    uint32_t kind, unused_1[3];
    uint64_t start, end, unused_2;
    uint32_t device, context, stream, grid[3], block[3], unused_3[4], correlation;
    int64_t unused_4;
    const char *name;
};

/* Also a memset, which has its value where a copy has its kinds. */
struct gv_cupti_copy {
    uint32_t kind;
    uint8_t copy_kind, source_kind, target_kind, flags;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation;
    uint32_t unused[3], peer_correlation; /* a copy between two GPUs has it here */
};

/* The parameters of driver calls. cuLaunchCooperativeKernel's are cuLaunchKernel's without `extra`. */
struct gv_cu_launch {
    const void *function;
    uint32_t grid[3], block[3], shared_bytes;
    void *stream;
    void *const *pointers, *const *extra;
};

struct gv_cu_launch_config {
    uint32_t grid[3], block[3], shared_bytes;
    void *stream;
};

struct gv_cu_launch_ex {
    const void *config, *function;
    void *const *pointers, *const *extra;
};

struct gv_cu_copy_2d {
    uint64_t unused[14], width_bytes, height;
};

struct gv_cu_copy_3d {
    uint64_t unused[22], width_bytes, height, depth;
};

struct gv_cu_copy_batch {
    const void *targets, *sources;
    const size_t *sizes;
    size_t count;
};

struct gv_nvml_pci {
    char legacy_bus_id[16];
    uint32_t domain, bus, device, ids[2];
    char bus_id[32];
};
