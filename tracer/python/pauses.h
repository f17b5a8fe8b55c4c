/* Python's pauses as activities: collections, waits for the GIL, and blocking calls. */
#pragma once
#include "core/base.h"

/* These four need the GIL. */
void py_watch_collector(void);
void py_watch_gil(void);
/* May be repeated, to take in the modules that were imported meanwhile. */
void py_watch_blocking(void);
/* Records the waits for the GIL that have ended, now that their holders' names can be read. */
void py_name_gil_holders(void);

/* The latest collection, in ticks. The GIL guards it. */
extern struct py_collection {
    int64_t start, end;
    const char *label;
} py_last_collection;
