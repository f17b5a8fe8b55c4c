#pragma once
#include <limits.h>

#include "core/identity.h"

enum { GV_EXIT_FAILED = 1, GV_EXIT_USAGE = 2, GV_EXIT_NOT_EXECUTABLE = 126, GV_EXIT_NOT_FOUND = 127 };

struct gv_options {
    const char *directory, *run_id, *kernel_params, *events;
    bool accl, backtrace, pmu, check, no_python_hooks, no_stacks, record_args;
    int depth;
    int64_t max_bytes, keep_last_bytes; /* 0: not given */
    int64_t thin_after_bytes;           /* -1: never */
    char **command;
};

_Noreturn void gv_die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Reads the command line and the variables. Exits after --help, --version or wrong usage. */
struct gv_options gv_parse_options(char **argv);
const char *gv_find_library(void);
void gv_preload(const char *library);
void gv_offer_plugins(const char *library);
/* Creates the trace directory and a trace that says that nothing was intercepted. Returns 0, an errno value, or
 * GV_NO_ROOM where even a small trace would take too much of the free space. */
#define GV_NO_ROOM (-1)
int gv_leave_placeholder(const struct gv_identity *identity, const struct gv_options *options, char path[PATH_MAX]);
void gv_print_check(const char *library, const char *events);
