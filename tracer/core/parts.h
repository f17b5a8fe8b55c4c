/* --keep-last: events go into numbered files beside the process's own, and the oldest are removed. No file is ever
 * rewritten, so a kill loses nothing that was kept, and a reader can follow. For the writer only. */
#pragma once
#include "core/tracefile.h"

/* The size of one part, where all together may have `budget_bytes`. */
int64_t gv_part_bytes(int64_t budget_bytes);
/* `own` is the process's file. Returns 0 or an errno value. */
int gv_parts_append(const struct gv_trace_file *own, int64_t budget_bytes, struct gv_chunk_header header, const void *payload);
int64_t gv_parts_total_bytes(void);
struct gv_trace_file *gv_newest_part(void);
/* Tells of operations that were just written. Ranks are matched in a hang by how many collectives each has made. */
void gv_parts_count(const int64_t *roles, const int64_t *comms, size_t rows);
