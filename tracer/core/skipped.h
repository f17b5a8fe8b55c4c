/* Counts the transfers of the calls that found the buffer full. MPI keeps the order within a channel, so with these
 * counts the analysis knows again which send meets which receive once recording has resumed. */
#pragma once
#include "core/base.h"
#include "core/record.h"

#define GV_SKIPPED_SLOTS 32768 /* a power of two; at most half are used, and only those take memory */

/* Empty while its thread is not losing calls. */
struct gv_skipped {
    uint32_t channels;
    bool incomplete;
    struct gv_skipped_channel {
        uint64_t key;
        int64_t count;
    } slots[GV_SKIPPED_SLOTS];
};

/* In place of an operation that is not recorded. */
struct gv_request gv_skip_operation(struct gv_thread *thread, enum gv_role role, int32_t comm, int32_t peer, int32_t tag);
/* Makes the counts operations of the next call, if `room` slots hold them. Returns whether all transfers are counted. */
bool gv_put_skipped(struct gv_thread *thread, uint64_t room);
