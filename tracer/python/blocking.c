/* Times the calls in which the interpreter and its standard modules sleep, or wait for a lock, a pipe, a socket or a child. */
#include <poll.h>
#include <sys/stat.h>

#include "core/activities.h"
#include "core/clock.h"
#include "files/names.h"
#include "python/api.h"
#include "python/loop.h"
#include "python/pauses.h"
#include "python/redirect.h"
#include "python/stacks.h"

#define MIN_BLOCK_NS 200000 /* a call that does not block is shorter, even one that copies a full socket buffer */

/* Each takes up to six whole numbers or pointers, which all travel in registers; `a` is the first, and `b` the second.
 * The source of file calls has read and write. The second column is the label. */
#define BLOCKING_CALLS(X)                  \
    X(clock_nanosleep, "sleep")            \
    X(nanosleep, "sleep")                  \
    X(select, (int)a ? "select" : "sleep") \
    X(poll, name_polled((void *)a, b))     \
    X(epoll_wait, "poll")                  \
    X(sem_wait, "lock")                    \
    X(sem_timedwait, "lock")               \
    X(sem_clockwait, "lock")               \
    X(flock, "file lock")                  \
    X(accept4, GV_SOCKET_NAME)             \
    X(connect, GV_SOCKET_NAME)             \
    X(recv, GV_SOCKET_NAME)                \
    X(recvfrom, GV_SOCKET_NAME)            \
    X(recvmsg, GV_SOCKET_NAME)             \
    X(send, GV_SOCKET_NAME)                \
    X(sendto, GV_SOCKET_NAME)              \
    X(sendmsg, GV_SOCKET_NAME)             \
    X(waitpid, "child process")

#define MAX_NAMED_DESCRIPTORS 8

static int64_t min_block_ticks;

/* A socket with a timeout waits in poll, as do multiprocessing's queues. */
static const char *name_polled(const struct pollfd *polled, nfds_t count) {
    GV_PROTECT_CALLER;
    if (!count) return "sleep";
    nfds_t sockets = 0, pipes = 0;
    struct stat status;
    for (nfds_t i = 0; count <= MAX_NAMED_DESCRIPTORS && i < count && !fstat(polled[i].fd, &status); i++)
        sockets += S_ISSOCK(status.st_mode), pipes += S_ISFIFO(status.st_mode);
    return sockets == count ? GV_SOCKET_NAME : pipes == count ? GV_PIPE_NAME : "poll";
}

static GV_COLD void record(int64_t start, int64_t end, const char *label) {
    static const struct gv_function function = {"blocked", GV_KIND_WAIT, NULL};
    struct gv_thread *thread = py_recording_thread();
    if (!thread || py_in_data_loader()) return;
    bool loads = py_runs_loader();
    gv_record_activity(loads ? GV_ACTIVITY_DATA_LOADER : GV_ACTIVITY_BLOCKED, start, end, loads ? PY_LOADER_LABEL : label, 0,
                       py_activity_node(thread, &function));
}

#define WRAPPER(name, label)                                                   \
    static long (*real_##name)(long, long, long, long, long, long);            \
    static long timed_##name(long a, long b, long c, long d, long e, long f) { \
        int64_t start = gv_ticks();                                            \
        long result = real_##name(a, b, c, d, e, f);                           \
        int64_t end = gv_ticks();                                              \
        if (end - start >= min_block_ticks) record(start, end, label);         \
        return result;                                                         \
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
