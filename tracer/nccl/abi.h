/* What we use of the ABI that NCCL 2 and RCCL share. tests/training checks it against nccl.h. */
#pragma once

enum { GV_NCCL_SUCCESS = 0, GV_NCCL_INVALID_USAGE = 5, GV_NCCL_IN_PROGRESS = 7 };
#define GV_NCCL_NO_COLOR -1

/* Passed by value. */
struct gv_nccl_id {
    char bytes[128];
};

/* By ncclDataType_t: three widths of signed and unsigned integers, half, float, double, bfloat16, two 8-bit floats. */
static const unsigned char gv_nccl_type_bytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
