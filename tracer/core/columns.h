/* GV_ENCODING_COLUMNS. */
#pragma once
#include "core/base.h"

#define GV_MAX_COLUMN_ROWS 81920
/* Bounds what gv_encode_table touches. */
#define GV_TABLE_BYTES(columns, rows) \
    (sizeof(struct gv_table_header) + (columns) * (sizeof(struct gv_column_header) + 8 * (rows)) + 8)

/* Column c is the `rows` values at `values + c * stride`; they are overwritten. Returns the end of the
 * output. For the writer only. */
uint8_t *gv_encode_table(uint8_t *out, enum gv_table table, int64_t *values, size_t stride, int columns, uint32_t rows);
