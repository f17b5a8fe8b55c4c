/* The process's life as a traced one. */
#pragma once
#include "core/identity.h"

enum gv_state {
    GV_UNLOADED, /* our constructor has not run yet */
    GV_OFF,      /* for good */
    GV_READY,    /* started by jsirun; nothing recorded yet */
    GV_RECORDING,
};

struct gv_process {
    struct gv_identity identity;
    int stack_depth; /* 1 without --backtrace */
    const char *kernel_params; /* the file, or NULL */
    int64_t max_bytes, keep_last_bytes; /* INT64_MAX and 0 without those options */
    _Atomic int32_t size;               /* the job's ranks as last told, or 0 */
    int64_t sample_ticks, poll_gap_ticks, quick_poll_ticks, long_gap_ticks;
    _Atomic bool main_thread_ended;
};

extern GV_HIDDEN _Atomic(enum gv_state) gv_state;
extern GV_HIDDEN struct gv_process gv_process;

GV_INLINE bool gv_tracing(void) { return GV_LOAD(gv_state, relaxed) >= GV_READY; }

/* Creates the file, if this is the first call. Returns whether the process records. */
bool gv_start_recording(void);
void gv_stop_recording(void);
/* False in the child of a vfork too. */
bool gv_recording_here(void);
/* Writes everything out and marks the trace as ended. Unless `for_good`, recording goes on should the
 * process live, as after a failed exec. Safe in a signal handler and in the child of a vfork. */
void gv_finish(bool for_good);
/* Like gv_flush, but safe in a signal handler. */
void gv_flush_interrupted(void);
