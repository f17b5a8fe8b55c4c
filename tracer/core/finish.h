/* Writing out what is recorded, before the process may be gone. gv_flush is in record.h. */
#pragma once
#include "core/base.h"

/* Writes everything out and marks the trace as ended. Unless `for_good`, recording goes on should the
 * process live, as after a failed exec. Safe in a signal handler and in the child of a vfork. */
void gv_finish(bool for_good);
/* Like gv_flush, but safe in a signal handler. */
void gv_flush_interrupted(void);
