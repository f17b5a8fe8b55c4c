/* The one thread that writes the trace. */
#pragma once
#include "core/base.h"

enum gv_flush {
    GV_FLUSH_RUNNING,
    GV_FLUSH_ENDED,
    GV_FLUSH_LAST, /* ended, and nothing is written afterwards */
};

/* Starts it unless it runs. */
bool gv_writer_start(void);
/* After a flush: ends the thread until the next gv_writer_start, and returns whether it did. */
bool gv_writer_pause(void);
/* Waits until all is written, but only for a while: a hung file system must not hang the program. */
void gv_writer_flush(enum gv_flush kind);
