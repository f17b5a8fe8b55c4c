/* Numbers the transfers of each channel as the analysis would, had it every event, and follows the open requests. */
#pragma once
#include "core/text.h"
#include "thin/table.h"

#define GV_UNKNOWN_ORDINAL -1
#define GV_REQUEST_NUMBER_BITS 40

struct gv_channel {
    uint64_t key;
    int64_t count;
};

struct gv_comm_count {
    uint64_t key; /* the communicator's id plus 1 */
    int64_t count, written;
};

struct gv_open_request {
    uint64_t key;
    int64_t ordinal, bytes, post_tick;
    uint32_t node, follower;
    int32_t role, comm, peer, tag;
};

extern GV_HIDDEN struct gv_channels {
    struct gv_entries messages, collectives, requests;
    bool uncounted; /* some transfers are missing, so no ordinal is known any more */
} gv_channels;

/* NULL if the channel is new, and there is no room for another. */
struct gv_channel *gv_find_channel(uint64_t key);
/* Drops the counts of those that were freed long ago. */
void gv_forget_old_comms(void);

/* Adds `count` transfers to the channel, and returns the ordinal of the last, which holds unless `uncounted`.
 * `role` is that of a blocking call. */
GV_INLINE int64_t gv_number_transfers(int role, int32_t comm, int32_t peer, int32_t tag, int64_t count) {
    int64_t ordinal = GV_UNKNOWN_ORDINAL;
    if (role == GV_ROLE_COLLECTIVE) {
        struct gv_comm_count *entry = gv_entry_get(&gv_channels.collectives, sizeof *entry, (uint32_t)comm + UINT64_C(1));
        if (entry) ordinal = entry->count += count;
    } else if (role <= GV_ROLE_RECEIVE && peer >= 0 && tag != GV_TAG_ANY) {
        uint64_t key = (((uint64_t)comm * GV_MAX_RANKS + peer) << GV_TAG_BITS | (tag & ((1 << GV_TAG_BITS) - 1))) << 2 | role;
        struct gv_channel *entry = gv_entry_at_home(&gv_channels.messages, sizeof *entry, key);
        if (GV_UNLIKELY(!entry)) entry = gv_find_channel(key);
        if (entry) ordinal = entry->count += count;
    }
    return ordinal;
}

GV_INLINE uint64_t gv_request_key(uint32_t thread, int64_t number) {
    return ((uint64_t)thread << GV_REQUEST_NUMBER_BITS | (number & ((INT64_C(1) << GV_REQUEST_NUMBER_BITS) - 1))) + 1;
}

/* The requests that are open now are counted as never waited for. Unless they are `kept`, they are forgotten. */
void gv_count_open_requests(bool kept);
void gv_keep_request(const struct gv_open_request *request);

/* Adds a row for each communicator that has had collectives since its last one. */
void gv_flush_collectives(int64_t time_ns);
/* Appends the status's list of the requests that were posted before the tick. */
void gv_describe_open_requests(struct gv_text *status, int64_t before_tick);
