/* A GPU's operations in a thinned trace. They cannot be recorded afterwards, so their windows are planned. */
#pragma once
#include "core/base.h"

/* The next window is the last moments before this time. It replaces a plan that has not begun. */
void gv_plan_device_window(int64_t end_ns);
/* Looks at once whether a GPU whose tracing rests still gets work. */
void gv_probe_device(int64_t now_ns);
/* Whether the host's window belongs at this mark, to go with the device's. */
bool gv_device_window_ends_at(int64_t time_ns);
/* From when launches are seen only in windows, or INT64_MAX. */
int64_t gv_rested_tick(void);
