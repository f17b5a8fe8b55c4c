/* How a process fails. It records its last words, and then ends exactly as it would have untraced. */
#pragma once
#include "core/text.h"

/* At the first traced call: stands in for the default action of the signals that end a process. */
void gv_watch_signals(void);
/* The process exits with this status, which is no failure if it is 0. Safe in a signal handler. */
void gv_note_exit(int status);
/* False if an abort has been noted before. */
bool gv_note_abort(int code);
/* Sees what is written inside a traced call, before it is. */
void gv_notice_abort_request(int fd, const void *data, size_t size);
/* A call of CUDA's driver has returned this error. */
void gv_note_cuda_error(int code);

/* The rest is the writer's. */

/* Defines the failures that were noted since. */
void gv_define_failures(void);
/* Whether memory has grown so much that the trace should be written now, as the out-of-memory killer gives no warning. */
bool gv_memory_has_surged(void);
/* The status's `memory_limit_bytes` and `oom_kill_ns`. */
void gv_describe_memory(struct gv_text *status);
