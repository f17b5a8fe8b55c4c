/* What the writer calls to watch the process from outside its threads, about ten times a second. */
#pragma once
#include "core/text.h"

/* Takes the first readings, and says in the trace what can be watched here. `files` is whether file calls are. */
void gv_observer_start(bool files);
/* Adds the rows of the span that ends now, if that is due or the writer is `flushing`. Returns when the next is due. */
int64_t gv_observe(bool flushing);
/* These enclose the writer's sleep, which shows when the whole process was stopped. */
void gv_observer_falls_asleep(void);
void gv_observer_wakes(int64_t deadline_ns);
