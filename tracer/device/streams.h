#pragma once
#include "device/device.h"

/* What may keep this launch's work from starting. Call it once for each launch. */
enum gv_stream_state gv_stream_state_at(const struct gv_device_call *call);
/* Whether any stream of the process is being captured into a graph. */
bool gv_capturing(void);
