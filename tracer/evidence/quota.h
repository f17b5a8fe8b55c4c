/* Throttling by the CPU quota of the process's cgroup or of one above it, in cgroup v1 or v2. */
#pragma once
#include "core/base.h"

struct gv_throttling {
    int64_t throttled_ns; /* since the previous reading, in wall time; -1 if unknown */
    int64_t quota_millicores;
};

/* With `look_again`, it first finds out whether the process has been moved or a quota has changed. */
struct gv_throttling gv_read_throttling(int64_t span_ns, bool look_again);
