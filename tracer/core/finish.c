#include "core/finish.h"

#include "core/record.h"
#include "core/state.h"
#include "core/thread.h"
#include "core/writer.h"
#include "device/hooks.h"

void gv_flush(void) {
    if (!gv_recording_here()) return;
    GV_PROTECT_CALLER;
    if (gv_self) gv_settle(gv_self);
    gv_device_flush(false);
    gv_writer_flush(GV_FLUSH_RUNNING);
}

void gv_flush_interrupted(void) {
    if (gv_recording_here()) gv_writer_flush(GV_FLUSH_RUNNING);
}

void gv_finish(bool for_good) {
    if (!gv_recording_here()) return;
    GV_PROTECT_CALLER;
    /* Inside a call, this may be a signal handler that interrupted a half-written record. */
    if (gv_self && !gv_self->inside) gv_settle(gv_self);
    gv_device_flush(for_good);
    gv_writer_flush(for_good ? GV_FLUSH_LAST : GV_FLUSH_ENDED);
}
