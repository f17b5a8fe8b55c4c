/* jsirun: sets up the environment for the preloaded library, and becomes the program. */
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/settings.h"
#include "device/parameter_file.h"
#include "launcher/launcher.h"

/* The tracer reserves about 120 MiB of addresses. Under a tighter limit than this, the program may need them. */
#define LEAST_ADDRESS_SPACE_MIB 512

void gv_die(int status, const char *format, ...) {
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "jsirun: error: %s\n", message);
    _exit(status);
}

static void set_variable(const char *name, const char *value) {
    if (value ? setenv(name, value, 1) : unsetenv(name)) gv_die(GV_EXIT_FAILED, "cannot set %s: %s.", name, strerror(errno));
}

static void set_number(const char *name, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    set_variable(name, value ? text : NULL);
}

/* Absolute, because the program may change its directory. */
static void set_path(const char *name, const char *path) {
    char working[PATH_MAX], absolute[2 * PATH_MAX];
    if (path && *path != '/' && getcwd(working, sizeof working)) {
        snprintf(absolute, sizeof absolute, "%s/%s", working, path);
        path = absolute;
    }
    set_variable(name, path);
}

static void pass_on(const struct gv_options *options) {
    set_path(GV_ENV_DIRECTORY, options->directory);
    set_variable(GV_ENV_SITE_DIRECTORY, NULL);
    set_path(GV_ENV_KERNEL_PARAMS, options->kernel_params);
    set_variable(GV_ENV_BACKTRACE, options->backtrace ? "ON" : "OFF");
    set_number(GV_ENV_DEPTH, options->depth);
    set_variable(GV_ENV_PMU, options->pmu ? "ON" : "OFF");
    set_variable(GV_ENV_EVENTS, options->events);
    set_variable(GV_ENV_ACCL, options->accl ? "ON" : NULL);
    set_variable(GV_ENV_PYTHON_HOOKS, options->no_python_hooks ? "OFF" : NULL);
    set_variable(GV_ENV_STACKS, options->no_stacks ? "OFF" : NULL);
    set_variable(GV_ENV_RECORD_ARGS, options->record_args ? "ON" : NULL);
    set_number(GV_ENV_MAX_BYTES, options->max_bytes);
    set_number(GV_ENV_KEEP_LAST_BYTES, options->keep_last_bytes);
    if (options->thin_after_bytes > 0) set_number(GV_ENV_THIN_AFTER_BYTES, options->thin_after_bytes);
    else set_variable(GV_ENV_THIN_AFTER_BYTES, options->thin_after_bytes ? NULL : "0");
    set_variable(GV_ENV_RUN_ID, options->run_id);
}

static __attribute__((format(printf, 1, 2))) void warn(const char *format, ...) {
    char message[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Our message must not end the job where standard error is a full file or a closed pipe. */
    struct sigaction ignore = {.sa_handler = SIG_IGN}, on_pipe, on_size;
    sigaction(SIGPIPE, &ignore, &on_pipe);
    sigaction(SIGXFSZ, &ignore, &on_size);
    fprintf(stderr, "jsirun: warning: %s\n", message);
    sigaction(SIGPIPE, &on_pipe, NULL);
    sigaction(SIGXFSZ, &on_size, NULL);
}

static void warn_unwritable(const char *directory, int error) {
    warn("cannot write the trace in %s: %s. The program runs unrecorded; give -o a writable directory with enough space.",
         directory, error == GV_NO_ROOM ? "what is free there is left to the program" : strerror(error));
}

static bool has_address_space(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur >= (rlim_t)LEAST_ADDRESS_SPACE_MIB << 20;
}

static _Noreturn void become(char *const *command, const char *placeholder) {
    execvp(command[0], command);
    int error = errno;
    if (placeholder) unlink(placeholder);
    gv_die(error == ENOENT ? GV_EXIT_NOT_FOUND : GV_EXIT_NOT_EXECUTABLE, "cannot run %s: %s. %s", command[0], strerror(error),
           error == ENOENT ? "Check its name and PATH." : "Check that it is an executable file.");
}

static void check_kernel_params(const char *path) {
    struct gv_text problem = {0};
    if (path && !gv_read_parameter_file(path, NULL, &problem))
        gv_die(GV_EXIT_FAILED, "cannot read --kernel-params %s: %s. `gvarp kernels --json -o FILE PROGRAM` writes that file.", path,
               problem.data ? problem.data : "memory ran out");
}

/* The CUDA driver and NVTX each call the one library that a variable names. Another tool's stays. */
static void inject(const char *variable, const char *library) {
    const char *other = getenv(variable);
    if (!other || !*other || !strcmp(basename(other), basename(library))) set_variable(variable, library);
}

int main(int argc, char **argv) {
    (void)argc;
    struct gv_options options = gv_parse_options(argv);
    const char *library = gv_find_library();
    if (options.check) {
        gv_print_check(library, options.events);
        return 0;
    }
    check_kernel_params(options.kernel_params);
    /* Under another jsirun, this one takes over. */
    if (getenv(GV_ENV_PLACEHOLDER)) unlink(getenv(GV_ENV_PLACEHOLDER));
    pass_on(&options);
    static struct gv_identity identity;
    gv_identify(&identity);
    if (!has_address_space()) {
        if (identity.rank <= 0)
            warn("ulimit -v leaves no room for the tracer, so the program runs unrecorded. Allow %d MiB or more.", LEAST_ADDRESS_SPACE_MIB);
        become(options.command, NULL);
    }
    gv_preload(library);
    if (options.accl) inject(GV_ENV_CUDA_INJECTION, library), inject(GV_ENV_NVTX_INJECTION, library), gv_offer_plugins(library);

    static char placeholder[PATH_MAX];
    int unwritable = gv_leave_placeholder(&identity, &options, placeholder);
    if (unwritable && identity.rank <= 0) warn_unwritable(identity.directory, unwritable);
    set_variable(GV_ENV_TRACING, unwritable ? NULL : "1");
    set_variable(GV_ENV_PLACEHOLDER, unwritable ? NULL : placeholder);
    become(options.command, unwritable ? NULL : placeholder);
}
