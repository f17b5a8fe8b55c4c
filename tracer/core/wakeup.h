/* How any thread wakes the writer, without depending on all that the writer does. Safe in a signal handler. */
#pragma once
#include "core/futex.h"

/* The writer sleeps until this changes. */
extern GV_HIDDEN _Atomic uint32_t gv_writer_wakes;

static inline void gv_writer_wake(void) {
    gv_writer_wakes++;
    gv_futex_wake(&gv_writer_wakes);
}
