#pragma once
#include "core/base.h"

/* The row's two launch times are still ticks, the second 0 if the call had not returned. Only the writer can convert them. */
void gv_add_device_row(const struct gv_device *row);
/* Counts operations that had not finished when the recording ended. They are lost, but leave no hole among the others. */
void gv_device_unfinished(uint64_t count);
