/* Times the calls in which the interpreter and its standard modules sleep, or wait for a lock, a pipe, a socket or a child. */
#include <sys/stat.h>

#include "core/activities.h"
#include "core/clock.h"
#include "python/api.h"
#include "python/loop.h"
#include "python/pauses.h"
#include "python/redirect.h"
#include "python/stacks.h"

#define MIN_BLOCK_NS 200000 /* a call that does not block is shorter, even one that copies a full socket buffer */

/* Each takes up to six whole numbers or pointers, which all travel in registers; `a` is the first.
 * Calls that write are left out: Python's signal handlers make them, and must not look for a site.
 * The columns: the function, its label, whether it waits for nothing but time, and whether this call counts. */
#define BLOCKING_CALLS(X)                                      \
    X(clock_nanosleep, "sleep", true, true)                    \
    X(nanosleep, "sleep", true, true)                          \
    X(select, (int)a ? "select" : "sleep", !(int)a, true)      \
    X(poll, "poll", false, true)                               \
    X(epoll_wait, "poll", false, true)                         \
    X(sem_wait, "lock", false, true)                           \
    X(sem_timedwait, "lock", false, true)                      \
    X(sem_clockwait, "lock", false, true)                      \
    X(flock, "file lock", false, true)                         \
    X(read, "pipe", false, is_pipe_or_socket(a))               \
    X(connect, "socket", false, true)                          \
    X(recv, "socket", false, true)                             \
    X(recvfrom, "socket", false, true)                         \
    X(waitpid, "child process", false, true)

static int64_t min_block_ticks;

/* Files have a source of their own. */
static bool is_pipe_or_socket(int descriptor) {
    GV_PROTECT_CALLER;
    struct stat status;
    return !fstat(descriptor, &status) && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static GV_COLD void record(int64_t start, int64_t end, const char *label, bool mere_sleep) {
    static const struct gv_function function = {"blocked", GV_KIND_WAIT, NULL};
    struct gv_thread *thread = py_recording_thread();
    if (!thread || py_in_data_loader()) return;
    enum gv_activity kind = py_awaits_batch(mere_sleep) ? GV_ACTIVITY_DATA_LOADER : GV_ACTIVITY_BLOCKED;
    gv_record_activity(kind, start, end, label, 0, py_activity_node(thread, &function));
}

#define WRAPPER(name, label, mere_sleep, counts)                                          \
    static long (*real_##name)(long, long, long, long, long, long);                       \
    static long timed_##name(long a, long b, long c, long d, long e, long f) {            \
        int64_t start = gv_ticks();                                                       \
        long result = real_##name(a, b, c, d, e, f);                                      \
        int64_t end = gv_ticks();                                                         \
        if (end - start >= min_block_ticks && counts) record(start, end, label, mere_sleep); \
        return result;                                                                    \
    }
BLOCKING_CALLS(WRAPPER)

void py_watch_blocking(void) {
#define REDIRECTION(name, ...) {#name, timed_##name, (void **)&real_##name},
    static const struct gv_redirection redirections[] = {BLOCKING_CALLS(REDIRECTION)};
    static uint64_t files_seen;
    uint64_t files = gv_files_loaded();
    if (files == files_seen) return;
    files_seen = files;
    min_block_ticks = gv_ticks_in(MIN_BLOCK_NS);
    /* Python loads a module with the GIL held, so none of these is half loaded now. */
    gv_redirect(py.Py_IsInitialized, "/lib-dynload/", redirections, GV_LENGTH(redirections));
}
