#include "core/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/chunk.h"
#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/parts.h"
#include "core/record.h"
#include "core/room.h"
#include "core/secrets.h"
#include "core/settings.h"
#include "core/state.h"

#define LAST_WORDS_BYTES 256 /* under a limit, room for the status that tells of it */
/* Asking a parallel file system for its free space is slow. We do when the trace has grown by an eighth, or after a while. */
#define GROWTH_PER_LOOK 8
#define LEAST_GROWTH_BYTES 16384
#define LOOK_PERIOD_NS 30000000000LL
#define LOOK_NS_PER_RANK 10000000LL /* so a job of any size asks 100 times a second at most, unless its trace grows fast */
#define DELIVERY_PERIOD_NS 3000000000LL
#define DELIVERY_NS_PER_RANK 300000LL /* so a job of any size makes an NFS server write back 3,333 files a second at most */
#define LOOKS_PER_DOUBLING 6

static struct gv_trace_file own;
static const char *placeholder_path;
static struct progress {
    bool closed;
    int64_t allowed_bytes, look_at_bytes, look_due_ns, delivery_due_ns;
    int64_t earlier_bytes[LOOKS_PER_DOUBLING + 1]; /* the file's size at the last looks, newest first */
} progress;

GV_AFTER_FORK {
    gv_descriptor_close(&own.descriptor);
    progress = (struct progress){0};
}

int64_t gv_output_bytes(void) { return own.bytes + gv_parts_total_bytes(); }

/* Definitions are never dropped, so many of them may take the trace past --keep-last. */
static int64_t parts_budget_bytes(void) {
    int64_t budget_bytes = gv_least(gv_process.keep_last_bytes, progress.allowed_bytes - LAST_WORDS_BYTES);
    return gv_most(budget_bytes - own.bytes, budget_bytes / 2);
}

static int append(struct gv_chunk_header header, const void *payload) {
    if (gv_process.keep_last_bytes && header.kind != GV_CHUNK_DEFINITIONS)
        return gv_parts_append(&own, gv_most(parts_budget_bytes(), GV_LEAST_SIZE_BYTES / 2), header, payload);
    bool first = !own.bytes;
    int error = gv_file_append(&own, header, payload);
    if (first && placeholder_path) unlink(placeholder_path);
    return error;
}

bool gv_output_stop(const char *why) {
    char status[128];
    int length = snprintf(status, sizeof status, "{\"state\":\"capped\",\"why\":\"%s\",\"pending\":[]}", why);
    if (!progress.closed && own.bytes) append(gv_json_header(GV_CHUNK_STATUS, length), status);
    gv_stop_recording();
    progress.closed = true;
    gv_descriptor_close(&own.descriptor);
    gv_descriptor_close(&gv_newest_part()->descriptor);
    return false;
}

/* A warning is kept in the trace, and so reaches the results. */
static const char *masked_directory(void) {
    static char name[PATH_MAX];
    gv_mask_file_name(strcpy(name, gv_process.identity.directory), sizeof name);
    return name;
}

static bool fail(int error) {
    gv_warn("cannot write the trace in %s: %s. The program goes on unrecorded; give -o a writable directory with "
            "enough space.", masked_directory(), strerror(error));
    /* A network file system does not tell its quotas, so the program's room is given back afterwards. */
    int64_t half_bytes = progress.earlier_bytes[LOOKS_PER_DOUBLING];
    if (error == EDQUOT && half_bytes && !gv_process.keep_last_bytes) gv_file_truncate(&own, half_bytes);
    return gv_output_stop("failure");
}

static void look_at_disk(void) {
    progress.allowed_bytes = gv_allowed_bytes(&gv_process.identity, gv_process.size, gv_process.max_bytes < INT64_MAX);
    progress.look_due_ns = gv_clock_ns(CLOCK_MONOTONIC) + gv_most(LOOK_PERIOD_NS, gv_process.size * LOOK_NS_PER_RANK);
    if (gv_output_bytes() < progress.look_at_bytes) return;
    progress.look_at_bytes = gv_output_bytes() + gv_most(gv_output_bytes() / GROWTH_PER_LOOK, LEAST_GROWTH_BYTES);
    memmove(progress.earlier_bytes + 1, progress.earlier_bytes, LOOKS_PER_DOUBLING * sizeof *progress.earlier_bytes);
    progress.earlier_bytes[0] = own.bytes;
}

bool gv_output_create(const char *placeholder) {
    placeholder_path = placeholder;
    own.bytes = 0;
    look_at_disk();
    int error = gv_trace_path(&gv_process.identity, own.path) ? gv_file_create(&own) : ENAMETOOLONG;
    return !error || fail(error);
}

void gv_output_adopt(void) {
    if (!progress.closed) gv_file_reopen(&own);
}

int64_t gv_output_room(void) {
    if (gv_process.keep_last_bytes) return gv_part_bytes(parts_budget_bytes());
    return gv_least(gv_process.max_bytes, progress.allowed_bytes) - own.bytes - LAST_WORDS_BYTES;
}

static bool fits(int64_t bytes) {
    if (gv_output_bytes() >= progress.look_at_bytes || gv_clock_ns(CLOCK_MONOTONIC) >= progress.look_due_ns) look_at_disk();
    if (gv_process.keep_last_bytes) return progress.allowed_bytes >= own.bytes + GV_LEAST_SIZE_BYTES / 2;
    return bytes <= gv_output_room();
}

static bool append_if_it_fits(struct gv_chunk_header header, const void *payload) {
    /* The first chunk says whose trace this is, and is written whatever its size. */
    if (!own.bytes || fits(sizeof header + header.payload_bytes)) {
        int error = append(header, payload);
        return !error || fail(error);
    }
    if (gv_process.max_bytes <= progress.allowed_bytes) {
        gv_warn("a trace reached --max-size (%" PRId64 " bytes). The program goes on unrecorded.", gv_process.max_bytes);
        return gv_output_stop("size");
    }
    gv_warn("recording stops, to leave the program room in %s. It goes on unrecorded; give -o a file system with more "
            "free space, or use --keep-last.", masked_directory());
    return gv_output_stop("disk");
}

bool gv_output_chunk(struct gv_chunk_header header, const void *payload) {
    if (progress.closed) return false;
    struct gv_text definitions = gv_take_definitions();
    if (definitions.failed) fail(ENOMEM);
    else if (definitions.length)
        append_if_it_fits(gv_json_header(GV_CHUNK_DEFINITIONS, definitions.length), definitions.data);
    gv_text_free(&definitions);
    return !progress.closed && append_if_it_fits(header, payload);
}

void gv_output_gather(void) { own.gathers = !gv_process.keep_last_bytes; }

void gv_output_deliver(bool now) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if (progress.closed || (!now && now_ns < progress.delivery_due_ns)) return;
    progress.delivery_due_ns = now_ns + gv_most(DELIVERY_PERIOD_NS, gv_process.size * DELIVERY_NS_PER_RANK);
    int error = gv_file_deliver(&own);
    if (!error) error = gv_file_deliver(gv_newest_part());
    if (error) fail(error);
}
