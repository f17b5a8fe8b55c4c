/* From a snapshot to its frames. For the sampler only. */
#pragma once
#include "core/modules.h"
#include "stacks/snapshot.h"

#define GV_MAX_NATIVE_FRAMES 128

struct gv_native_frame {
    struct gv_module *module; /* NULL for generated code */
    /* In the module's file. Both count as return addresses do: one byte beyond the instruction that is meant. */
    uintptr_t address, function;
};

/* Fills in the frames, innermost first, and returns how many. With `to_interpreter`, they end below Python's first. */
int gv_unwind_snapshot(const struct gv_snapshot *snapshot, bool to_interpreter, struct gv_native_frame frames[GV_MAX_NATIVE_FRAMES]);
