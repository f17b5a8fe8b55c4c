/* How much of the file system a trace may take, so that the program can still save its results there. */
#pragma once
#include "core/identity.h"

/* The size that this process's trace may reach, by the space that is free now. `size` counts the job's ranks, or is 0.
 * With `own_cap`, the user has chosen each process's share, and only the reserves hold. */
int64_t gv_allowed_bytes(const struct gv_identity *identity, int32_t size, bool own_cap);
