/* In a thinned trace, a source that can rest records the GPU's operations only in the windows that the writer plans. */
#pragma once
#include "core/base.h"

/* Whether rest has begun. It goes on until the process ends. */
bool gv_device_rests(void);
/* Whether the sources should record now. Sets `change_ns` to when that changes, or to INT64_MAX. */
bool gv_device_in_window(int64_t now_ns, int64_t *change_ns);
/* Returns whether the plan is a new one. */
bool gv_set_device_window(int64_t from_ns, int64_t to_ns);
