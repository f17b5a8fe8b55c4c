#include "core/warn.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/definitions.h"
#include "core/descriptor.h"
#include "core/state.h"

#define MAX_WARNINGS 64
#define MAX_WARNING_BYTES 2048

static struct gv_descriptor standard_error;

void gv_warn_start(void) { standard_error = gv_descriptor_of(STDERR_FILENO); }

static bool is_new(const char *text) {
    static _Atomic uint64_t seen[MAX_WARNINGS];
    uint64_t hash = gv_hash_text(0, text);
    for (size_t i = 0; i < MAX_WARNINGS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[i], &found, hash)) return true;
        if (found == hash) break;
    }
    return false;
}

struct marker {
    char path[PATH_MAX + 32];
    int error;
};

static void create_marker(void *state) {
    struct marker *marker = state;
    int fd = open(marker->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    marker->error = fd < 0 ? errno : 0;
    if (fd >= 0) close(fd);
}

/* Whoever creates the marker speaks for the job. Without a run id, an earlier run's marker would silence
 * this one; then, and where no marker can be made, the first rank speaks. */
static bool speaks_for_job(const char *format) {
    const struct gv_identity *identity = &gv_process.identity;
    if (*identity->run) {
        struct marker marker;
        uint64_t hash = gv_hash_text(gv_hash_text(0, identity->run), format);
        snprintf(marker.path, sizeof marker.path, "%s/.warned-%016" PRIx64, identity->directory, hash);
        gv_run_aside(create_marker, &marker);
        if (!marker.error || marker.error == EEXIST) return !marker.error;
    }
    return gv_process.rank <= 0;
}

static void print(void *text) {
    struct stat status;
    if (!gv_descriptor_intact(&standard_error, &status)) return; /* descriptor 2 may hold the program's data now */
    char line[MAX_WARNING_BYTES + 32];
    int length = snprintf(line, sizeof line, "jsirun: warning: %s\n", (char *)text);
    /* A closed pipe or a full file must not kill the program. */
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    if (write(STDERR_FILENO, line, length) < 0 && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void gv_warn(const char *format, ...) {
    if (!gv_tracing()) return;
    GV_PROTECT_CALLER;
    char text[MAX_WARNING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!is_new(text)) return;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"warning\"");
    gv_text_field(&line, "text", text);
    gv_define(&line);
    if (speaks_for_job(format)) gv_run_in_program_table(print, text);
}
