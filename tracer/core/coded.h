/* Coded tables, as in format.h: two fifths smaller than packed ones where rows are few, and slower to write. */
#pragma once
#include "core/base.h"

/* Bounds what gv_code_table touches. */
#define GV_CODED_BYTES(columns, rows) (sizeof(struct gv_table_header) + 4 + (columns) * (24 + 9 * (rows)))

/* Column c is the `rows` values at `values + c * stride`. Returns the end of the output. */
uint8_t *gv_code_table(uint8_t *out, enum gv_table table, const int64_t *values, size_t stride, int columns, uint32_t rows);
