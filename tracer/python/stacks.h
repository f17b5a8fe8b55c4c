/* Python stacks as the trace has them: the site of a call or an activity, and where a stuck thread stands. */
#pragma once
#include "core/record.h"

/* The node for `function`, which is no call, at the line where the calling thread is. */
uint32_t py_activity_node(struct gv_thread *thread, const struct gv_function *function);
/* The calling thread, if it has recorded before and is in no traced call; else NULL. */
struct gv_thread *py_recording_thread(void);
/* Lets the writer find the calling thread's stack, even if the thread makes no traced call. */
void py_note_thread(void);
