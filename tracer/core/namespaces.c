/* Only a process with one thread may enter a user namespace. The writer leaves for the moment. */
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/output.h"
#include "core/record.h"
#include "core/state.h"
#include "core/writer.h"

static void resume(void) {
    GV_PROTECT_CALLER;
    if (gv_writer_start()) return;
    /* After entering a new namespace for process ids, a process can start no thread. */
    sigset_t size, before;
    sigemptyset(&size);
    sigaddset(&size, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &size, &before);
    gv_output_stop("failure");
    sigtimedwait(&size, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int alone_if_need_be(long number, long first, long second) {
    int error = errno, result = syscall(number, first, second);
    if (!result || (errno != EINVAL && errno != EUSERS) || !gv_recording_here()) return result;
    gv_flush();
    bool paused = gv_writer_pause();
    errno = error;
    result = syscall(number, first, second);
    if (paused) resume();
    return result;
}

GV_EXPORT int unshare(int flags) { return alone_if_need_be(SYS_unshare, flags, 0); }

GV_EXPORT int setns(int fd, int type) { return alone_if_need_be(SYS_setns, fd, type); }
