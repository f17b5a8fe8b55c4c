/* JSON lines that wait for the writer. The functions that queue a text also free it. */
#pragma once
#include "core/text.h"

/* Closes the object in `line` and queues it. */
void gv_define(struct gv_text *line);
/* Queues a complete line ahead of all others. */
void gv_define_first(struct gv_text *line);
/* Whether a forked child can be given all that is defined so far. */
bool gv_definitions_inheritable(void);
/* Empties the queue. The caller frees the result. */
struct gv_text gv_take_definitions(void);
