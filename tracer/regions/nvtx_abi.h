/* What we use of NVTX's injection interface, versions 2 and 3. tests/training builds programs with the real headers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define NVTX_CALLBACKS_TABLE 1
#define NVTX_NO_LEVEL -2 /* what push and pop return without a tool */

enum { NVTX_CORE = 1, NVTX_CORE2 = 5 };
enum { NVTX_PUSH_EX = 8, NVTX_PUSH_A = 9, NVTX_PUSH_W = 10, NVTX_POP = 11 };
enum {
    NVTX_DOMAIN_PUSH_EX = 4,
    NVTX_DOMAIN_POP = 5,
    NVTX_REGISTER_A = 10,
    NVTX_REGISTER_W = 11,
    NVTX_DOMAIN_CREATE_A = 12,
    NVTX_DOMAIN_CREATE_W = 13
};
enum { NVTX_ASCII = 1, NVTX_UNICODE = 2, NVTX_REGISTERED = 3 };

typedef void (*nvtx_function)(void);

struct nvtx_callbacks {
    size_t size;
    /* A table holds the addresses of the library's function pointers. */
    int (*get_table)(int module, nvtx_function ***table, unsigned *count);
};

struct nvtx_attributes {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
};
