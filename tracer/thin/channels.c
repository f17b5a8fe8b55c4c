#include "thin/channels.h"

#include <inttypes.h>

#include "core/fork.h"
#include "core/state.h"
#include "thin/sums.h"
#include "thin/totals.h"

/* These take 8 MB. The transfers of further channels have no ordinal, and are not matched in windows. */
#define MAX_CHANNELS (1 << 18)
#define MAX_REQUESTS (1 << 17) /* a program that has more open is leaking them */
#define RECENT_COMMS 8192      /* some programs make hundreds of communicators a second, and free them at once */
#define MAX_LISTED_REQUESTS 64 /* of each role */

struct gv_channels gv_channels;

GV_AFTER_FORK { gv_channels = (struct gv_channels){0}; }

struct gv_channel *gv_find_channel(uint64_t key) {
    struct gv_entries *channels = &gv_channels.messages;
    if (channels->count >= MAX_CHANNELS) return gv_entry_find(channels, sizeof(struct gv_channel), key);
    return gv_entry_find_or_add(channels, sizeof(struct gv_channel), key);
}

struct gv_comm_count *gv_find_comm_count(uint64_t key) {
    struct gv_entries *counts = &gv_channels.collectives;
    if (key > RECENT_COMMS && key <= gv_channels.forgotten) return gv_entry_find(counts, sizeof(struct gv_comm_count), key);
    return gv_entry_find_or_add(counts, sizeof(struct gv_comm_count), key);
}

/* Of the communicators up to this key, keeps those of the program's start, and those that were used for a while. */
static void forget_comms(uint64_t key) {
    struct gv_entries kept = {0};
    GV_EACH_ENTRY(struct gv_comm_count, comm, gv_channels.collectives) {
        bool stays = comm->key <= RECENT_COMMS || comm->key > key || comm->rows > 1;
        struct gv_comm_count *copy = stays ? gv_entry_find_or_add(&kept, sizeof *copy, comm->key) : NULL;
        if (copy) *copy = *comm;
    }
    gv_entries_clear(&gv_channels.collectives);
    gv_channels.collectives = kept;
    gv_channels.forgotten = key;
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
    uint64_t newest = 0;
    GV_EACH_ENTRY(struct gv_comm_count, comm, gv_channels.collectives) {
        newest = gv_most(newest, comm->key);
        if (comm->count == comm->written) continue;
        gv_add_total(&(struct gv_totals){.time_ns = time_ns, .kind = GV_TOTAL_COLLECTIVES, .count = comm->count, .comm = comm->key - 1});
        comm->written = comm->count;
        comm->rows++;
    }
    if (newest > gv_channels.forgotten + 4 * RECENT_COMMS) forget_comms(newest - RECENT_COMMS);
}

void gv_describe_open_requests(struct gv_text *status, int64_t before_tick) {
    int listed[GV_ROLE_OTHER] = {0}, all = 0;
    gv_text_printf(status, ",\"open\":[");
    GV_EACH_ENTRY(struct gv_open_request, request, gv_channels.requests) {
        if (request->post_tick > before_tick || request->role == GV_ROLE_OTHER || listed[request->role]++ >= MAX_LISTED_REQUESTS) continue;
        gv_text_printf(status, "%s[%u,%d,%d,%d,%" PRId64 "]", all++ ? "," : "", request->node, request->comm, request->role, request->peer,
                       gv_channels.uncounted ? GV_UNKNOWN_ORDINAL : request->ordinal);
    }
    gv_text_printf(status, "]");
}
