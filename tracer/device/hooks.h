/* What the core calls. */
#pragma once
#include "core/text.h"

/* Warns if --accl finds nothing to trace. Before `at_exit`, only where no GPU runtime can still turn up. */
void gv_device_check(bool at_exit);
/* Has the sources submit what they hold, but waits only for a while. Safe in a signal handler. */
void gv_device_flush(bool last);
/* For the writer: writes the waiting rows, or unless `all`, only if there are many. */
void gv_device_drain(bool all);
/* For the writer of a thinned trace: whether the sources can rest, and the one span in which they are to record. */
bool gv_device_can_rest(void);
void gv_device_rest_except(int64_t from_ns, int64_t to_ns);
/* Whether a launch of this name goes unseen while its source rests. */
bool gv_device_call_rests(const char *name);
uint64_t gv_device_lost_count(void);
/* For the writer: appends the status's keys about the device, each after a comma. */
void gv_device_describe(struct gv_text *status);
