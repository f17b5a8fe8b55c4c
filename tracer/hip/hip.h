/* The HIP source. attach.c notices the runtime, and starts one of two back ends, which share the rest. */
#pragma once
#include "core/base.h"
#include "device/device.h"
#include "rocm/amd.h"

/* ---- Back ends ---- */

/* False unless rocprofiler-sdk has taken us as a tool (sdk_session.c). */
bool gv_sdk_start(void);
/* Starts tracing the HIP runtime `hip`, which is still initializing and must not be called yet. Returns NULL, or the
 * cause and remedy (roctracer.c). */
const char *gv_roctracer_start(void *hip);

/* ---- Libraries (libraries.c) ---- */

/* The loaded library whose file name starts so, or NULL. It stays loaded. */
void *gv_rocm_loaded(const char *prefix);
/* The library `name` if it is loaded, else that in the directory of the loaded one in which `beside` lies, or NULL.
 * `suffix` has the version that we want. */
void *gv_rocm_load_beside(const char *name, const char *suffix, const void *beside);
/* The same, else from the loader's path or ROCm's. */
void *gv_rocm_load(const char *name, const char *suffix, const void *beside);
bool gv_rocprof_runs(void);

/* ---- Devices and memory (agents.c) ---- */

/* Defines every GPU that the HSA runtime shows. */
void gv_hip_find_devices(void *hsa);
/* The trace's id for the driver's node. One thread at a time. */
int32_t gv_hip_device(int32_t node);
/* GV_MEMORY_UNKNOWN for a device's memory. */
enum gv_memory gv_hip_memory_at(const void *address);

/* ---- Calls (calls.c) ---- */

struct gv_hip_call {
    struct gv_function function; /* of kind 0 if the call is no host node */
    void (*describe)(struct gv_device_call *call, const union gv_hip_arguments *arguments);
    bool polls;
    enum { GV_HIP_COMMON, GV_HIP_KERNEL, GV_HIP_CONFIGURED } layout; /* the last two differ between the back ends */
};

extern const struct gv_hip_call gv_hip_calls[];
extern const size_t gv_hip_call_count;

void gv_hip_bind_names(void *hip);
void gv_hip_enter(const struct gv_hip_call *call, uint64_t correlation, const union gv_hip_arguments *arguments, void *caller);
void gv_hip_leave(const struct gv_hip_call *call);
/* From work-items to blocks. */
struct gv_dim3 gv_hip_blocks(struct gv_dim3 items, struct gv_dim3 block);
/* Adds the direction and the kind of memory, if its call told them. */
void gv_hip_complete_copy(struct gv_device_record *record);

/* ---- The GPU runtime's clock (clock.c) ---- */

struct gv_hip_clock {
    int64_t own_ns, monotonic_ns; /* one moment on both */
    double drift;                 /* how much faster CLOCK_MONOTONIC runs */
};

/* Reads both clocks again; `clock` starts as zeros. `read_ns` returns 0 if it cannot tell the time. */
void gv_hip_clock_update(struct gv_hip_clock *clock, uint64_t (*read_ns)(void));
/* 0 for 0, and while the clock has never been read. */
int64_t gv_hip_monotonic_ns(const struct gv_hip_clock *clock, uint64_t own_ns);
