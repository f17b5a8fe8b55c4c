/* Decodes the column encoding. Indexing proves that every column lies within the payload. */
#include "common.h"

#define EXCEPTION_BYTES 12

static const int64_t known_columns[GV_TABLES] = {
    [GV_TABLE_CALLS] = sizeof(struct gv_calls) / 8,
    [GV_TABLE_OPERATIONS] = sizeof(struct gv_operations) / 8,
    [GV_TABLE_SAMPLES] = sizeof(struct gv_samples) / 8,
    [GV_TABLE_COUNTERS] = sizeof(struct gv_counters) / 8,
    [GV_TABLE_DEVICE] = sizeof(struct gv_device) / 8,
    [GV_TABLE_DEVICE_SAMPLES] = sizeof(struct gv_device_samples) / 8,
    [GV_TABLE_THREAD_SAMPLES] = sizeof(struct gv_thread_samples) / 8,
    [GV_TABLE_PROCESS_SAMPLES] = sizeof(struct gv_process_samples) / 8,
    [GV_TABLE_INTRUDERS] = sizeof(struct gv_intruders) / 8,
    [GV_TABLE_ACTIVITIES] = sizeof(struct gv_activities) / 8,
    [GV_TABLE_STACK_SAMPLES] = sizeof(struct gv_stack_samples) / 8,
    [GV_TABLE_CONNECTIONS] = sizeof(struct gv_connections) / 8,
    [GV_TABLE_PORTS] = sizeof(struct gv_ports) / 8,
    [GV_TABLE_SLICES] = sizeof(struct gv_slices) / 8,
    [GV_TABLE_PASSES] = sizeof(struct gv_passes) / 8,
    [GV_TABLE_TOTALS] = sizeof(struct gv_totals) / 8,
};

static int64_t column_bytes(struct gv_column_header header, int64_t rows)
{
    return (int64_t)sizeof header + rows * header.width + (int64_t)header.exceptions * EXCEPTION_BYTES;
}

const char *gv_index_payload(struct gv_payload *payload, const char *data, int64_t bytes)
{
    *payload = (struct gv_payload){.bytes = bytes};
    for (int64_t at = 0; at < bytes;) {
        struct gv_table_header table;
        if (bytes - at < (int64_t)sizeof table)
            return "a table header is cut";
        memcpy(&table, data + at, sizeof table);
        at += sizeof table;
        int64_t known = table.table < GV_TABLES ? known_columns[table.table] : 0;
        if (table.rows > GV_MAX_TABLE_ROWS || (known && payload->offset[table.table]))
            return "a table is too long or repeated";
        int64_t coded = -1;
        if (table.columns & GV_CODED) {
            uint32_t count;
            if (bytes - at < (int64_t)sizeof count)
                return "a table header is cut";
            memcpy(&count, data + at, sizeof count);
            at += sizeof count, coded = count, table.columns -= GV_CODED;
        }
        if (known) {
            payload->coded[table.table] = coded;
            payload->rows[table.table] = payload->stride[table.table] = table.rows;
            payload->columns[table.table] = least(table.columns, known);
            payload->offset[table.table] = at;
            payload->first[table.table] = payload->words;
            payload->words += known * table.rows;
        }
        if (coded >= 0 && (at += coded) > bytes)
            return "a table is longer than its chunk";
        for (int i = 0; coded < 0 && i < table.columns; i++) {
            struct gv_column_header column;
            if (bytes - at < (int64_t)sizeof column)
                return "a column header is cut";
            memcpy(&column, data + at, sizeof column);
            at += column_bytes(column, table.rows);
            if (column.width > 8 || at > bytes)
                return "a column is longer than its chunk";
        }
    }
    return NULL;
}

static inline void widen(int64_t *restrict values, const char *restrict packed, int64_t rows, int64_t base, int width)
{
    for (int64_t i = 0; i < rows; i++) {
        uint64_t offset = 0;
        memcpy(&offset, packed + i * width, width);
        values[i] = base + offset;
    }
}

VECTORS static void unpack(int64_t *restrict values, const char *restrict packed, int64_t rows, int64_t base, int width)
{
    /* A constant width lets the compiler use vectors. */
    if (width == 0)
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows; i++)
            values[i] = base;
    else if (width == 1)
        for (int64_t i = 0; i < rows; i++)
            values[i] = base + (uint8_t)packed[i];
    else if (width == 2)
        for (int64_t i = 0; i < rows; i++) {
            uint16_t offset;
            memcpy(&offset, packed + 2 * i, 2);
            values[i] = base + offset;
        }
    else if (width == 4)
        for (int64_t i = 0; i < rows; i++) {
            uint32_t offset;
            memcpy(&offset, packed + 4 * i, 4);
            values[i] = base + offset;
        }
    else {
        /* Overlapping words are quicker than single bytes, but the last ones would reach past the column. */
        int64_t words = most(rows - 4, 0);
        uint64_t word, mask = UINT64_MAX >> (64 - 8 * width);
#pragma GCC unroll 4
        for (int64_t i = 0; i < words; i++) {
            memcpy(&word, packed + i * width, 8);
            values[i] = base + (word & mask);
        }
        widen(values + words, packed + words * width, rows - words, base, width);
    }
}

static bool decode_column(int64_t *values, const char *packed, int64_t rows, struct gv_column_header header)
{
    unpack(values, packed, rows, header.base, header.width);
    const char *indices = packed + rows * header.width, *replacements = indices + 4 * (int64_t)header.exceptions;
    for (int64_t i = 0; i < header.exceptions; i++) {
        uint32_t row;
        memcpy(&row, indices + 4 * i, 4);
        if (row >= rows)
            return false;
        memcpy(&values[row], replacements + 8 * i, 8);
    }
    if (header.delta)
        for (int64_t i = 0, sum = 0; i < rows; i++)
            values[i] = sum += values[i];
    return true;
}

const char *gv_decode_payload(struct gv_payload *payload, const char *data)
{
    for (int table = 0; table < GV_TABLES; table++) {
        int64_t rows = payload->rows[table], at = payload->offset[table];
        if (!at)
            continue;
        int64_t *first = payload->values + payload->first[table], stride = payload->stride[table];
        const int64_t coded = payload->coded[table] < 0 ? 0 : payload->columns[table];
        if (coded && !decode_coded(first, stride, coded, rows, data + at, payload->coded[table]))
            return "a table's code is cut or too long";
        for (int64_t i = coded; i < known_columns[table]; i++) {
            struct gv_column_header header = {0}; /* a missing column is all zeros */
            const char *packed = data;
            if (i < payload->columns[table]) {
                memcpy(&header, data + at, sizeof header);
                packed = data + at + sizeof header;
                at += column_bytes(header, rows);
            }
            if (!decode_column(first + i * stride, packed, rows, header))
                return "an exception lies outside its column";
        }
    }
    return NULL;
}
