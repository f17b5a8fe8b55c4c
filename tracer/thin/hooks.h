/* A long run's trace is thinned: the writer turns every call into sums, and keeps single events only in short windows.
 *
 *     thinning.c  decides when that begins, and takes the threads' calls in the order of their times
 *     channels.h  numbers each channel's transfers from the process's start, so that a window can say which one it has
 *     slices.h    sums a thread's time by what it did, and passes.h by the edges of the graph; beats.c picks the loops
 *     windows.c   chooses the windows, and device.c treats the GPU's operations alike
 *
 * These functions are for the writer only. */
#pragma once
#include "core/text.h"

/* In place of draining the threads' buffers, unless every event is kept. With `all`, the sums are written too.
 * With `flushing`, the process may be about to end, and with `ended` it has. */
void gv_thin_calls(bool all, bool flushing, bool ended);
/* Writes the sums that wait. Call it after the device's rows and the activities have been drained. */
void gv_thin_write(void);
/* Appends the status's keys about thinning, each after a comma. */
void gv_thin_describe(struct gv_text *status);
/* Whether no call has returned for a while. The statuses then tell who waits for whom, and must be recent. */
bool gv_thin_stands_still(int64_t now_ns);
/* A step that the program marked has ended. */
void gv_thin_step(int64_t end_ns);
/* Sums these rows, moves those that belong to a window to the front, and returns how many that is. */
size_t gv_thin_device_rows(struct gv_device *rows, size_t count);
/* These bytes belong to the last window. */
void gv_thin_charge_window(int64_t bytes);
