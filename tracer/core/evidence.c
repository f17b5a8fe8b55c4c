#include "core/evidence.h"

#include <inttypes.h>

#include "core/columns.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/map.h"
#include "core/output.h"

#define TABLES (GV_TABLE_ACTIVITIES - GV_TABLE_THREAD_SAMPLES + 1)
#define MAX_ROWS 256
#define MAX_COLUMNS (sizeof(struct gv_process_samples) / 8)
/* Ids that are remembered. Beyond that a text is defined again, so that memory does not grow with the run. */
#define MAX_REMEMBERED 16384

static const size_t row_bytes[TABLES] = {sizeof(struct gv_thread_samples), sizeof(struct gv_process_samples),
                                         sizeof(struct gv_intruders), sizeof(struct gv_activities)};
_Static_assert(sizeof(struct gv_thread_samples) <= 8 * MAX_COLUMNS && sizeof(struct gv_activities) <= 8 * MAX_COLUMNS,
               "the widest table must fit");

static int64_t values[TABLES][MAX_COLUMNS][MAX_ROWS];
static uint32_t rows[TABLES];
static struct gv_chunk_header header;

void gv_add_evidence(enum gv_table table, const void *row) {
    size_t index = table - GV_TABLE_THREAD_SAMPLES;
    if (rows[index] == MAX_ROWS) gv_write_evidence();
    const int64_t *fields = row;
    for (size_t column = 0; column < row_bytes[index] / 8; column++) values[index][column][rows[index]] = fields[column];
    rows[index]++;
    /* A row begins with its start and duration, or with its end and span. */
    int64_t begin_ns = table == GV_TABLE_ACTIVITIES ? fields[0] : fields[0] - fields[1], end_ns = begin_ns + fields[1];
    header.begin_ns = header.rows ? gv_least(header.begin_ns, begin_ns) : begin_ns;
    header.end_ns = header.rows ? gv_most(header.end_ns, end_ns) : end_ns;
    header.rows++;
}

void gv_write_evidence(void) {
    static uint8_t payload[TABLES * GV_TABLE_BYTES(MAX_COLUMNS, MAX_ROWS)];
    if (!header.rows) return;
    uint8_t *end = payload;
    for (size_t i = 0; i < TABLES; i++) {
        end = gv_encode_table(end, GV_TABLE_THREAD_SAMPLES + i, (int64_t *)values[i], MAX_ROWS, row_bytes[i] / 8, rows[i]);
        rows[i] = 0;
    }
    header.kind = GV_CHUNK_EVIDENCE;
    header.encoding = GV_ENCODING_COLUMNS;
    header.payload_bytes = end - payload;
    gv_output_chunk(header, payload);
    header.rows = 0;
}

struct ids {
    const char *type;
    struct gv_map known;
    int64_t count;
};

static struct ids labels = {.type = "label"}, tasks = {.type = "task"};

GV_AFTER_FORK {
    for (size_t i = 0; i < TABLES; i++) rows[i] = 0;
    header.rows = 0;
    labels = (struct ids){.type = labels.type};
    tasks = (struct ids){.type = tasks.type};
}

/* Begins the line that defines the next id. */
static struct gv_text define_next(struct ids *ids, uint64_t key) {
    if (ids->known.count >= MAX_REMEMBERED) gv_map_clear(&ids->known);
    gv_map_put(&ids->known, key, ++ids->count);
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"%s\",\"id\":%" PRId64, ids->type, ids->count);
    return line;
}

int64_t gv_label_id(const char *text) {
    uint64_t key = gv_hash_text(0, text), id = gv_map_get(&labels.known, key);
    if (id || !*text) return id;
    struct gv_text line = define_next(&labels, key);
    gv_text_field(&line, "text", text);
    gv_define(&line);
    return labels.count;
}

int64_t gv_task_id(int pid, const char *name, bool own) {
    uint64_t key = gv_hash_text(gv_hash(own, 2 * (uint64_t)pid + 2), name), id = gv_map_get(&tasks.known, key);
    if (id) return id;
    struct gv_text line = define_next(&tasks, key);
    gv_text_printf(&line, ",\"pid\":%d,\"own\":%s", pid, own ? "true" : "false");
    gv_text_field(&line, "name", name);
    gv_define(&line);
    return tasks.count;
}
