/* Chooses and writes the windows. A window is the last calls before a round time of day, so that ranks which decide
 * for themselves still have the same one. */
#pragma once
#include "thin/passes.h"

#define GV_MARK_NS 500000000LL /* the round times lie this far apart */

void gv_start_windows(void);
int64_t gv_marked_steps(void);
/* All calls up to the mark have been followed. `number` counts marks since 1970. `beat` may be NULL. */
void gv_pass_mark(int64_t time_ns, int64_t number, const struct gv_edge *beat);
/* No call but polls had returned for this long, until just now. The ranks that waited for each other see that together. */
void gv_end_pause(int64_t pause_ns);
/* Writes each thread's last calls. */
void gv_write_window(void);
