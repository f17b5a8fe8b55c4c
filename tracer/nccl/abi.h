/* What we use of the ABI that NCCL 2 and RCCL share. tests/training checks it against nccl.h. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GV_NCCL_SUCCESS = 0, GV_NCCL_INVALID_USAGE = 5, GV_NCCL_IN_PROGRESS = 7 };
#define GV_NCCL_NO_COLOR -1

/* Passed by value. */
struct gv_nccl_id {
    char bytes[128];
};

/* By ncclDataType_t: three widths of signed and unsigned integers, half, float, double, bfloat16, two 8-bit floats. */
static const unsigned char gv_nccl_type_bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

/* Version 5 of the profiler plugin, which NCCL takes from 2.28 on. */
enum {
    GV_NCCL_PROFILE_P2P = 1 << 2,
    GV_NCCL_PROFILE_GROUP_API = 1 << 8,
    GV_NCCL_PROFILE_COLL_API = 1 << 9,
    GV_NCCL_PROFILE_P2P_API = 1 << 10,
    GV_NCCL_PROFILE_KERNEL_LAUNCH = 1 << 11,
};

struct gv_nccl_event {
    uint64_t type;
    void *parent; /* the handle that we gave to the event from which this one follows */
    int rank;
    union {
        struct {
            const char *function;
            size_t count;
            const char *type;
            int root;
            void *stream;
            bool captured;
        } collective;
        struct {
            const char *function;
            size_t count;
            const char *type;
            void *stream;
            bool captured;
        } message;
        struct {
            const char *function;
            void *data;
            const char *type;
            size_t count;
            int peer;
        } scheduled_message;
    };
};

struct gv_nccl_profiler {
    const char *name;
    int (*init)(void **context, uint64_t hash, int *wanted_events, const char *name, int hosts, int size, int place, void *logger);
    int (*start_event)(void *context, void **handle, const struct gv_nccl_event *event);
    int (*stop_event)(void *handle);
    int (*record_state)(void *handle, int state, void *arguments);
    int (*finalize)(void *context);
};
