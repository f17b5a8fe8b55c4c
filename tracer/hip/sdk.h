/* The rocprofiler-sdk back end: sdk_session.c talks to the library, and sdk_records.c translates what it reports. */
#pragma once
#include "hip/hip.h"
#include "hip/sdk_abi.h"

#define GV_MAX_SDK_OPERATIONS 2048 /* HIP 7 has about 500 calls */

/* Whether the HIP call `name` is traced. If so, this operation is from now on. */
bool gv_sdk_register_call(int32_t operation, const char *name);
gv_sdk_on_call gv_sdk_on_hip_call, gv_sdk_on_kernel_symbol;
gv_sdk_on_agents gv_sdk_note_agents;
/* One thread at a time. */
void gv_sdk_on_record(const struct gv_sdk_header *header, const struct gv_hip_clock *clock);
