/* The process's trace. After its creation only the writer touches it: that thread blocks SIGXFSZ.
 * When writing fails or a limit is reached, these warn and stop the recording. */
#pragma once
#include "core/text.h"

/* `placeholder` is the trace that jsirun left in case nothing records, or NULL. */
bool gv_output_create(const char *placeholder);
/* Writes the waiting definitions, then the chunk. */
bool gv_output_chunk(struct gv_chunk_header header, const void *payload);
/* How much has been written. */
int64_t gv_output_bytes(void);
/* How large the next chunk may be. */
int64_t gv_output_room(void);
/* Opens the file in a new writer's table, before the program can give up the right to. */
void gv_output_adopt(void);
/* Small chunks wait from now on, and are written together with the next status. */
void gv_output_gather(void);
/* Learns of write errors that the file system has held back. Unless `now`, only every few seconds. */
void gv_output_deliver(bool now);
/* Ends the trace with a status that says `why` it stops before its process does. Returns false. */
bool gv_output_stop(const char *why);
