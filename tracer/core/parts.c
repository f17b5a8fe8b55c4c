#include "core/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/chunk.h"
#include "core/fork.h"
#include "core/state.h"

#define USUAL_PARTS 8 /* removing one then leaves most of the budget in use */
#define MAX_PART_BYTES (INT64_C(1) << 30)
/* A hung process goes on writing statuses and samples. They may fill this many parts, and then replace each other. */
#define IDLE_PARTS 2

static struct part {
    int64_t number, bytes;
    bool has_events;
} *parts;
static size_t count;
static int64_t last_number, total_bytes;
static struct gv_trace_file newest;

static int64_t collectives[GV_COUNTED_COMMS + 1], last_comm;
static bool calls_lost;

GV_AFTER_FORK {
    gv_descriptor_close(&newest.descriptor);
    parts = NULL;
    count = last_number = total_bytes = last_comm = calls_lost = 0;
    if (gv_process.keep_last_bytes) memset(collectives, 0, sizeof collectives);
}

int64_t gv_part_bytes(int64_t budget_bytes) { return gv_least(budget_bytes / USUAL_PARTS, MAX_PART_BYTES); }

int64_t gv_parts_total_bytes(void) { return total_bytes; }

struct gv_trace_file *gv_newest_part(void) { return &newest; }

void gv_parts_count(const int64_t *roles, const int64_t *comms, size_t rows) {
    if (!gv_process.keep_last_bytes) return;
    for (size_t row = 0; row < rows; row++) {
        calls_lost |= roles[row] == GV_ROLE_LOST;
        bool collective = roles[row] == GV_ROLE_COLLECTIVE || roles[row] == GV_ROLE_POST_COLLECTIVE;
        if (!collective || (uint64_t)comms[row] > GV_COUNTED_COMMS) continue;
        collectives[comms[row]]++;
        last_comm = gv_most(last_comm, comms[row]);
    }
}

static void name_part(char path[sizeof newest.path], const struct gv_trace_file *own, int64_t number) {
    int length = snprintf(path, sizeof newest.path, "%.*s.parts", PATH_MAX, own->path);
    if (number) snprintf(path + length, sizeof newest.path - length, "/%" PRId64, number);
}

static int append(struct gv_chunk_header header, const void *payload) {
    int error = gv_file_append(&newest, header, payload);
    total_bytes += newest.bytes - parts[count - 1].bytes;
    parts[count - 1].bytes = newest.bytes;
    parts[count - 1].has_events |= header.rows && (header.kind == GV_CHUNK_HOST || header.kind == GV_CHUNK_DEVICE);
    return error;
}

static int write_counts(void) {
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"collectives\":%s", calls_lost ? "null" : "[");
    for (int64_t comm = 1; !calls_lost && comm <= last_comm; comm++)
        gv_text_printf(&line, "%s%" PRId64, comm > 1 ? "," : "", collectives[comm]);
    gv_text_printf(&line, "%s}\n", calls_lost ? "" : "]");
    int error = line.failed ? ENOMEM : append(gv_json_header(GV_CHUNK_DEFINITIONS, line.length), line.data);
    gv_text_free(&line);
    return error;
}

static int begin_part(const struct gv_trace_file *own) {
    int error = gv_file_deliver(&newest);
    if (error) return error;
    struct part *more = realloc(parts, (count + 1) * sizeof *parts);
    if (!more) return ENOMEM;
    parts = more;
    gv_descriptor_close(&newest.descriptor);
    name_part(newest.path, own, 0);
    if (!last_number && mkdir(newest.path, 0777)) return errno;
    name_part(newest.path, own, ++last_number);
    if ((error = gv_file_create(&newest))) return error;
    parts[count++] = (struct part){.number = last_number};
    return write_counts();
}

static void remove_a_part(const struct gv_trace_file *own) {
    size_t first_idle = count;
    while (first_idle && !parts[first_idle - 1].has_events) first_idle--;
    size_t index = count - first_idle > IDLE_PARTS ? first_idle : 0;
    char path[sizeof newest.path];
    name_part(path, own, parts[index].number);
    unlink(path);
    total_bytes -= parts[index].bytes;
    memmove(parts + index, parts + index + 1, (--count - index) * sizeof *parts);
}

int gv_parts_append(const struct gv_trace_file *own, int64_t budget_bytes, struct gv_chunk_header header, const void *payload) {
    int64_t bytes = sizeof header + header.payload_bytes;
    int error = !count || newest.bytes + bytes > gv_part_bytes(budget_bytes) ? begin_part(own) : 0;
    /* The part before the newest may hold the last status. */
    while (count > 2 && total_bytes + bytes > budget_bytes) remove_a_part(own);
    return error ? error : append(header, payload);
}
