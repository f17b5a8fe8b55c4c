/* What the core calls. */
#pragma once
#include "core/base.h"

/* Once the process records. Returns whether file calls can be watched. */
bool gv_watch_files(void);
/* For the writer, each time that it wakes. */
void gv_advance_file_stamp(void);
/* For the tracer's own threads. */
void gv_ignore_files_of_thread(void);
/* Whether a thread that makes traced calls is inside a call on a file with a path. For the writer only. */
bool gv_any_thread_in_file(void);
