/* From 3.12, os.fork warns if the process has several threads. It reads their number from /proc/self/stat with stdio,
 * which Python's own files never use. The writer and its companion must not count, or a program would warn only when traced. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/state.h"
#include "python/api.h"
#include "python/redirect.h"
#include "stacks/hooks.h"

#define THREADS_FIELD 20
#define MAX_LINE_BYTES 2048

static FILE *(*real_open)(const char *path, const char *mode);

/* A stream with the same line, but without the tracer's threads; or NULL. */
static FILE *without_writer(FILE *original) {
    char line[MAX_LINE_BYTES], *rest;
    char *field = fgets(line, sizeof line, original) ? strrchr(line, ')') : NULL; /* the second field ends there */
    for (int number = 2; field && number < THREADS_FIELD; number++) field = strchr(field + 1, ' ');
    FILE *changed = field ? fmemopen(NULL, MAX_LINE_BYTES, "w+") : NULL;
    if (!changed) return NULL;
    long threads = strtol(field, &rest, 10);
    fprintf(changed, "%.*s %ld%s", (int)(field - line), line, threads - 2 * (1 + gv_sampler_runs()), rest);
    rewind(changed);
    return changed;
}

static FILE *open_stream(const char *path, const char *mode) {
    FILE *original = real_open(path, mode);
    if (!original || gv_state != GV_RECORDING || strcmp(path, "/proc/self/stat")) return original;
    GV_PROTECT_CALLER;
    FILE *changed = without_writer(original);
    if (changed) fclose(original);
    else rewind(original);
    return changed ? changed : original;
}

void py_hide_writer_from_fork(void) {
    static const struct gv_redirection redirections[] = {{"fopen64", open_stream, (void **)&real_open},
                                                         {"fopen", open_stream, (void **)&real_open}};
    if (py.layout->minor >= 12) gv_redirect(py.Py_IsInitialized, NULL, redirections, GV_LENGTH(redirections));
}
