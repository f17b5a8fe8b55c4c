#include "core/state.h"

#include <unistd.h>

_Atomic(enum gv_state) gv_state;
struct gv_process gv_process;

void gv_stop_recording(void) { gv_state = GV_OFF; }

bool gv_recording_here(void) { return gv_state == GV_RECORDING && gv_process.recording_pid == getpid(); }
