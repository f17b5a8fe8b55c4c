#pragma once
#include "core/base.h"

/* The row's two launch times are still ticks, the second 0 if the call had not returned. Only the writer can convert them. */
void gv_add_device_row(const struct gv_device *row);
/* Set for a source's last flush. */
extern _Atomic bool gv_device_ending;
/* Counts operations without times as lost. At the end they had not finished, and leave no hole among the others. */
void gv_device_unfinished(uint64_t count);
