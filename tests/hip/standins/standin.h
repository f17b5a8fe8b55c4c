// What the ROCm stand-ins share beyond AMD's interfaces.
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// `device` is -1 for host memory.
void standin_note_memory(void *address, size_t bytes, int device, bool locked);
uint64_t standin_timestamp(int64_t monotonic_ns);

// HIP tells roctracer of each phase of a call, and of each finished operation.
using Hook = void(uint32_t domain, uint32_t op, void *data);
extern "C" void hipRegisterTracerCallback(Hook *hook);

#ifndef ROCPROFILER_VERSION
extern "C" int rocprofiler_register_library_api_table(const char *library, void *, uint32_t, void **tables, uint64_t, void *);
#endif

// STANDIN_DROP=n loses the record of every n-th kernel.
inline bool standin_drops(bool is_kernel) {
    static int kernels;
    return is_kernel && getenv("STANDIN_DROP") && ++kernels % atoi(getenv("STANDIN_DROP")) == 0;
}

// As on real machines, the CPUs' nodes come first.
inline int node_of(int device) { return device + 2; }

inline int64_t monotonic_ns() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
