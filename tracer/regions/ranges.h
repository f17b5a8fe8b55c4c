/* NVTX and ROCTX ranges as regions. Their names often count steps, which must not become nodes. */
#pragma once
#include "core/base.h"

#define GV_MAX_RANGE_NAME 256

void gv_range_push(const char *name, void *return_address);
/* Does nothing if this thread has no range open. */
void gv_range_pop(void *return_address);
