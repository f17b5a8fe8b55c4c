/* Who this process is, and what jsirun was asked for: all read from the environment. */
#pragma once
#include <limits.h>

#include "core/text.h"

#define GV_MAX_ARGUMENTS 256 /* that the trace keeps */
#define GV_MAX_ANCESTORS 6 /* a worker, its fork server, the rank, a shell, the launcher's agent, the launcher */

struct gv_identity {
    char directory[PATH_MAX], host[HOST_NAME_MAX + 1], run[256];
    char attempt[512];  /* keys of the `process` line, in a job that may be started again; else empty */
    int32_t rank, size; /* -1 and 0 if unknown */
    int32_t local_size; /* the ranks on this host, or 0 */
    int64_t start_ns;
    int forked_from[GV_MAX_ANCESTORS]; /* its parent first, then zeros; a daemon's has ended before it can be asked for */
    bool backtrace, pmu, accl, record_args;
};

/* NULL if this process is not to be traced. */
const char *gv_trace_directory(void);
void gv_identify(struct gv_identity *identity);
/* False if the path is too long. */
bool gv_trace_path(const struct gv_identity *identity, char path[PATH_MAX]);
/* Appends the file's first line. */
void gv_describe_process(struct gv_text *text, const struct gv_identity *identity, char *const *command);
