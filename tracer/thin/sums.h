/* The rows that wait for the next sums chunk. */
#pragma once
#include "core/base.h"

void gv_add_slice(const struct gv_slices *row);
void gv_add_passes(const struct gv_passes *row);
void gv_add_total(const struct gv_totals *row);
void gv_write_sums(void);
