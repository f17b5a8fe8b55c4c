/* Whether the process records, and with which settings. Every other file may use this, and it uses none of them. */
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
    _Atomic int32_t rank, size;         /* as last told, or -1 and 0 */
    _Atomic int32_t recording_pid;      /* of the process that last started to record */
    int64_t sample_ticks, poll_gap_ticks, quick_poll_ticks, long_gap_ticks;
    _Atomic bool main_thread_ended;
    int64_t thin_after_bytes; /* INT64_MAX where every event is kept */
    _Atomic bool thinned;
    _Atomic bool joined_job; /* MPI, NCCL or Gloo has given this very process a rank */
};

extern GV_HIDDEN _Atomic(enum gv_state) gv_state;
extern GV_HIDDEN struct gv_process gv_process;

GV_INLINE bool gv_tracing(void) { return GV_LOAD(gv_state, relaxed) >= GV_READY; }

/* Whether the process has gone over to sums and windows. Its evidence should then be sparing too. */
GV_INLINE bool gv_thinned(void) { return GV_LOAD(gv_process.thinned, relaxed); }

void gv_stop_recording(void);
/* False in the child of a vfork too. */
bool gv_recording_here(void);
