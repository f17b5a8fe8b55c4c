/* A failure as its thread leaves it for the writer. Taking a note needs no lock and no memory. */
#pragma once
#include <sys/types.h>

#include "core/base.h"

#define GV_FAILURE_FRAMES 48

/* Each kind is noted once, the first time. */
enum gv_failure_kind { GV_FAILURE_SIGNAL, GV_FAILURE_EXIT, GV_FAILURE_ABORT, GV_FAILURE_GPU, GV_FAILURE_KINDS };

struct gv_failure {
    int code;
    int64_t time_ns;
    pid_t sender;             /* of a signal that a process sent */
    const char *python_state; /* of the thread, or NULL */
    void *frames[GV_FAILURE_FRAMES];
    volatile int depth;
    _Atomic enum { GV_NOTE_FREE, GV_NOTE_BEGUN, GV_NOTE_READY, GV_NOTE_DEFINED } state;
};

/* NULL if this kind has been noted before. */
struct gv_failure *gv_begin_note(enum gv_failure_kind kind, int code);
/* Adds the calling thread's stack. Inside a signal handler, that is the stack which the signal interrupted. */
void gv_add_stack(struct gv_failure *failure);
void gv_end_note(struct gv_failure *failure);
