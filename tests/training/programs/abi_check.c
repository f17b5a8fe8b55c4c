/* Compiles only if the tracer's constants are those of NCCL's header. */
#include <nccl.h>

#include "nccl/abi.h"

_Static_assert(GV_NCCL_SUCCESS == (int)ncclSuccess && GV_NCCL_IN_PROGRESS == (int)ncclInProgress, "results");
_Static_assert(GV_NCCL_INVALID_USAGE == (int)ncclInvalidUsage, "results");
_Static_assert(GV_NCCL_NO_COLOR == NCCL_SPLIT_NOCOLOR, "colours");
_Static_assert(sizeof(struct gv_nccl_id) == sizeof(ncclUniqueId), "ids");
_Static_assert(sizeof gv_nccl_type_bytes == ncclNumTypes, "types");

int main(void) {
    static const int bits[] = {
        [ncclInt8] = 8,     [ncclUint8] = 8,    [ncclInt32] = 32,   [ncclUint32] = 32,   [ncclInt64] = 64,     [ncclUint64] = 64,
        [ncclFloat16] = 16, [ncclFloat32] = 32, [ncclFloat64] = 64, [ncclBfloat16] = 16, [ncclFloat8e4m3] = 8, [ncclFloat8e5m2] = 8,
    };
    for (int type = 0; type < ncclNumTypes; type++)
        if (8 * gv_nccl_type_bytes[type] != bits[type]) return 1;
    return 0;
}
