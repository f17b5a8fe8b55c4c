#include "thin/sums.h"

#include "core/coded.h"
#include "core/fork.h"
#include "core/output.h"

#define MAX_ROWS 512
#define COLUMNS(table) (sizeof(struct gv_##table) / 8)
#define MAX_COLUMNS COLUMNS(slices)

static struct table {
    enum gv_table id;
    size_t columns;
} const tables[] = {{GV_TABLE_SLICES, COLUMNS(slices)}, {GV_TABLE_PASSES, COLUMNS(passes)}, {GV_TABLE_TOTALS, COLUMNS(totals)}};
#define TABLES GV_LENGTH(tables)

static int64_t values[TABLES][MAX_COLUMNS][MAX_ROWS];
static struct {
    uint32_t rows[TABLES];
    struct gv_chunk_header header;
} waiting;

GV_AFTER_FORK { waiting = (__typeof__(waiting)){0}; }

/* Every row begins with its end and its span. */
static void add(size_t index, const int64_t *fields) {
    if (waiting.rows[index] == MAX_ROWS) gv_write_sums();
    for (size_t column = 0; column < tables[index].columns; column++) values[index][column][waiting.rows[index]] = fields[column];
    waiting.rows[index]++;
    struct gv_chunk_header *header = &waiting.header;
    header->begin_ns = header->rows ? gv_least(header->begin_ns, fields[0] - fields[1]) : fields[0] - fields[1];
    header->end_ns = header->rows ? gv_most(header->end_ns, fields[0]) : fields[0];
    header->rows++;
}

void gv_add_slice(const struct gv_slices *row) { add(0, (const int64_t *)row); }

void gv_add_passes(const struct gv_passes *row) { add(1, (const int64_t *)row); }

void gv_add_total(const struct gv_totals *row) { add(2, (const int64_t *)row); }

void gv_write_sums(void) {
    static uint8_t payload[TABLES * GV_CODED_BYTES(MAX_COLUMNS, MAX_ROWS)];
    if (!waiting.header.rows) return;
    uint8_t *end = payload;
    for (size_t i = 0; i < TABLES; i++)
        end = gv_code_table(end, tables[i].id, (int64_t *)values[i], MAX_ROWS, tables[i].columns, waiting.rows[i]);
    struct gv_chunk_header header = waiting.header;
    header.kind = GV_CHUNK_SUMS;
    header.encoding = GV_ENCODING_COLUMNS;
    header.payload_bytes = end - payload;
    waiting = (__typeof__(waiting)){0};
    gv_output_chunk(header, payload);
}
