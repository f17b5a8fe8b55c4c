#pragma once
#include <limits.h>

#include "core/identity.h"

enum { GV_EXIT_FAILED = 1, GV_EXIT_USAGE = 2, GV_EXIT_NOT_EXECUTABLE = 126, GV_EXIT_NOT_FOUND = 127 };

struct gv_options {
    const char *directory, *run_id, *kernel_params, *events;
    bool accl, backtrace, pmu, check, no_python_hooks;
    int depth;
    int64_t max_bytes; /* 0: no cap */
    char **command;
};

_Noreturn void gv_die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Reads the command line and the variables. Exits after --help, --version or wrong usage. */
struct gv_options gv_parse_options(char **argv);
const char *gv_find_library(void);
void gv_preload(const char *library);
void gv_offer_plugins(const char *library);
/* Creates the trace directory and a trace that says that nothing was intercepted. Returns 0 or an errno value. */
int gv_leave_placeholder(const struct gv_identity *identity, char *const *command, char path[PATH_MAX]);
void gv_print_check(const char *library, const char *events);
