/* Named stretches of a thread's work, for every source of them. Regions nest; an end closes the innermost. */
#pragma once
#include "core/record.h"

/* `work` is the amount that the program states, or 0. The name is copied. */
void gv_region_begin(const char *name, int64_t work, void *return_address);
void gv_region_end(void *return_address);

GV_EXPORT void gvarp_region_begin(const char *name, int64_t work);
GV_EXPORT void gvarp_region_end(void);
