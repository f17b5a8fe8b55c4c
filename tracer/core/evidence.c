#include "core/evidence.h"

#include <inttypes.h>

#include "core/coded.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/map.h"
#include "core/output.h"

#define MAX_ROWS 256
#define MAX_COLUMNS 12
/* Ids that are remembered. Beyond that a text is defined again, so that memory does not grow with the run. */
#define MAX_REMEMBERED 16384

/* The array's size is negative, which does not compile, if the table has more than MAX_COLUMNS. */
#define COLUMNS_OF(row) sizeof(char[sizeof(struct row) <= 8 * MAX_COLUMNS ? (int)sizeof(struct row) / 8 : -1])

static const struct {
    enum gv_table id;
    size_t columns;
} tables[] = {
    {GV_TABLE_THREAD_SAMPLES, COLUMNS_OF(gv_thread_samples)},
    {GV_TABLE_PROCESS_SAMPLES, COLUMNS_OF(gv_process_samples)},
    {GV_TABLE_INTRUDERS, COLUMNS_OF(gv_intruders)},
    {GV_TABLE_ACTIVITIES, COLUMNS_OF(gv_activities)},
    {GV_TABLE_STACK_SAMPLES, COLUMNS_OF(gv_stack_samples)},
    {GV_TABLE_CONNECTIONS, COLUMNS_OF(gv_connections)},
    {GV_TABLE_PORTS, COLUMNS_OF(gv_ports)},
};
#define TABLES GV_LENGTH(tables)

static int64_t values[TABLES][MAX_COLUMNS][MAX_ROWS];
static uint32_t rows[TABLES];
static struct gv_chunk_header header;

void gv_add_evidence(enum gv_table table, const void *row) {
    size_t index = 0;
    while (tables[index].id != table) index++;
    if (rows[index] == MAX_ROWS) gv_write_evidence();
    const int64_t *fields = row;
    for (size_t column = 0; column < tables[index].columns; column++) values[index][column][rows[index]] = fields[column];
    rows[index]++;
    /* A row begins with its start and duration, or with its end and span. */
    int64_t begin_ns = table == GV_TABLE_ACTIVITIES ? fields[0] : fields[0] - fields[1], end_ns = begin_ns + fields[1];
    header.begin_ns = header.rows ? gv_least(header.begin_ns, begin_ns) : begin_ns;
    header.end_ns = header.rows ? gv_most(header.end_ns, end_ns) : end_ns;
    header.rows++;
}

void gv_write_evidence(void) {
    static uint8_t payload[TABLES * GV_CODED_BYTES(MAX_COLUMNS, MAX_ROWS)];
    if (!header.rows) return;
    uint8_t *end = payload;
    for (size_t i = 0; i < TABLES; i++) {
        end = gv_code_table(end, tables[i].id, (int64_t *)values[i], MAX_ROWS, tables[i].columns, rows[i]);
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
