#include "thin/channels.h"

#include <inttypes.h>

#include "core/comms.h"
#include "core/fork.h"
#include "core/state.h"
#include "thin/sums.h"
#include "thin/totals.h"

/* These take 8 MB. The transfers of further channels have no ordinal, and are not matched in windows. */
#define MAX_CHANNELS (1 << 18)
#define MAX_REQUESTS (1 << 17) /* a program that has more open is leaking them */
#define MAX_LISTED_REQUESTS 64 /* of each role */

struct gv_channels gv_channels;

GV_AFTER_FORK { gv_channels = (struct gv_channels){0}; }

struct gv_channel *gv_find_channel(uint64_t key) {
    struct gv_entries *channels = &gv_channels.messages;
    if (channels->count >= MAX_CHANNELS) return gv_entry_find(channels, sizeof(struct gv_channel), key);
    return gv_entry_find_or_add(channels, sizeof(struct gv_channel), key);
}

void gv_forget_old_comms(void) {
    for (int32_t id; (id = gv_forget_a_comm());) {
        struct gv_comm_count *comm = gv_entry_find(&gv_channels.collectives, sizeof *comm, id + 1);
        if (comm) gv_entry_remove(&gv_channels.collectives, sizeof *comm, comm);
    }
}

void gv_keep_request(const struct gv_open_request *request) {
    if (gv_channels.requests.count >= MAX_REQUESTS) gv_count_open_requests(false);
    struct gv_open_request *kept = gv_entry_find_or_add(&gv_channels.requests, sizeof *kept, request->key);
    if (kept) *kept = *request;
}

void gv_count_open_requests(bool kept) {
    GV_EACH_ENTRY(struct gv_open_request, request, gv_channels.requests) {
        if (gv_thinned()) gv_count(GV_TOTAL_TRANSFERS, 0, request->node, 0, request->bytes);
        request->bytes = 0;
        /* A wildcard that is forgotten will not be counted when it ends. */
        gv_channels.uncounted |= !kept && request->role == GV_ROLE_RECEIVE && (request->peer == GV_PEER_ANY || request->tag == GV_TAG_ANY);
    }
    if (!kept) gv_entries_clear(&gv_channels.requests);
}

void gv_flush_collectives(int64_t time_ns) {
    GV_EACH_ENTRY(struct gv_comm_count, comm, gv_channels.collectives) {
        if (comm->count == comm->written || gv_comm_went_unnamed(comm->key - 1)) continue;
        gv_add_total(&(struct gv_totals){
            .time_ns = time_ns, .kind = GV_TOTAL_COLLECTIVES, .count = comm->count, .comm = gv_comm_in_file(comm->key - 1)});
        comm->written = comm->count;
    }
}

void gv_describe_open_requests(struct gv_text *status, int64_t before_tick) {
    int listed[GV_ROLE_OTHER] = {0}, all = 0;
    gv_text_printf(status, ",\"open\":[");
    GV_EACH_ENTRY(struct gv_open_request, request, gv_channels.requests) {
        if (request->post_tick > before_tick || request->role == GV_ROLE_OTHER || listed[request->role]++ >= MAX_LISTED_REQUESTS) continue;
        gv_text_printf(status, "%s[%u,%d,%d,%d,%" PRId64 "]", all++ ? "," : "", request->node, gv_comm_in_file(request->comm), request->role,
                       request->peer, gv_channels.uncounted ? GV_UNKNOWN_ORDINAL : request->ordinal);
    }
    gv_text_printf(status, "]");
}
