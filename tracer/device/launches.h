/* The launches that still wait for their records. */
#pragma once
#include "device/kernels.h"

enum gv_owner {
    GV_OWNER_PROGRAM,
    GV_OWNER_MPI,  /* the call's own duration covers the work */
    GV_OWNER_NCCL, /* its kernels are the communication */
};

struct gv_launch {
    uint64_t correlation;
    int64_t enter, exit; /* ticks; `exit` is 0 until the call returns */
    int64_t parameters, bytes;
    struct gv_kernel *kernel;
    uint64_t first_operation; /* of those that the kernel carries out, or 0 */
    uint32_t node, grid[3];
    uint16_t block[3];
    uint8_t owner, stream_state;
    bool has_parameters;
};

/* Takes the page faults of the ring, so that the launching thread need not. */
void gv_prepare_launches(void);
/* Finds a record's launch, and notes that it has one. */
bool gv_claim_launch(uint64_t correlation, struct gv_launch *launch);
