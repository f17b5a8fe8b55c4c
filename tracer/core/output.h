/* The trace file. After its creation only the writer touches it: that thread blocks SIGXFSZ.
 * When writing fails or the cap is reached, these warn and stop the recording. */
#pragma once
#include "core/text.h"

/* `placeholder` is the trace that jsirun left in case nothing records, or NULL. */
bool gv_output_create(const char *placeholder);
/* Writes the waiting definitions, then the chunk. */
bool gv_output_chunk(struct gv_chunk_header header, const void *payload);
/* Bytes until the cap. */
int64_t gv_output_room(void);
