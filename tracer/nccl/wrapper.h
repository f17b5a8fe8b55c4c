/* What every exported NCCL function begins with. */
#pragma once
#include "core/calls.h"
#include "core/next.h"
#include "device/device.h"
#include "nccl/abi.h"

/* A communicator that does not block answers "in progress" to a call that it has accepted. */
static inline bool nccl_accepted(int result) { return result == GV_NCCL_SUCCESS || result == GV_NCCL_IN_PROGRESS; }

/* Declares `site` and `real`, and returns from a call that is not to be recorded. */
#define PASS_UNLESS_TRACED(name, arguments)                                                               \
    void *site = __builtin_return_address(0);                                                             \
    __typeof__(&name) real = gv_next_function(#name, site);                                               \
    if (!real) {                                                                                          \
        gv_warn("the program called %s, which no loaded library defines; the call returned an error.", #name); \
        return GV_NCCL_INVALID_USAGE;                                                                     \
    }                                                                                                     \
    if (!gv_device_wanted() || gv_passing_through()) return real arguments
