#include "core/termination.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/finish.h"
#include "core/record.h"
#include "core/state.h"

#define GRACE_S 2 /* the signal may have interrupted malloc, for which the writer then waits in vain */

/* It formats the path by hand, since a signal handler calls it. */
static bool runs_same_program(pid_t pid) {
    char digits[16] = "", path[48], *first = digits + sizeof digits - 1;
    for (; pid > 0; pid /= 10) *--first = '0' + pid % 10;
    strcpy(stpcpy(stpcpy(path, "/proc/"), first), "/exe");
    struct stat theirs, ours;
    return !stat(path, &theirs) && !stat("/proc/self/exe", &ours) && theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static void end_after_grace(void) {
    int timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    if (!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer))
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = GRACE_S}, NULL);
}

/* The default action is back by now. A worker that its own program dismisses has finished; a rank was killed. */
static void write_and_end(int number, siginfo_t *sender, void *context) {
    (void)context;
    end_after_grace();
    if (!gv_process.size && runs_same_program(sender->si_pid)) gv_finish(true);
    else gv_flush_interrupted();
    kill(getpid(), number);
}

static int (*next_sigaction)(int, const struct sigaction *, struct sigaction *);
static sighandler_t (*next_signal)(int, sighandler_t);

/* Looked up at load, because dlsym is not safe in a signal handler. A sanitizer needs them earlier, as it starts. */
__attribute__((constructor, no_sanitize("thread"))) static void find_next(void) {
    next_sigaction = dlsym(RTLD_NEXT, "sigaction");
    next_signal = dlsym(RTLD_NEXT, "signal");
}

void gv_watch_termination(void) {
    struct sigaction action;
    /* The first process of a container ignores SIGTERM by default. */
    if (getpid() == 1 || !runs_same_program(getppid()) || sigaction(SIGTERM, NULL, &action) || action.sa_handler != SIG_DFL) return;
    action = (struct sigaction){.sa_sigaction = write_and_end, .sa_flags = SA_SIGINFO | SA_RESETHAND | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGTERM, &action, NULL);
}

/* The program sees the default action in place of our handler, or it might call that from its own. */
__attribute__((no_sanitize("thread"))) GV_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    if (!next_sigaction) find_next();
    int result = next_sigaction(number, action, before);
    if (!result && before && before->sa_sigaction == write_and_end) *before = (struct sigaction){.sa_handler = SIG_DFL};
    return result;
}

GV_EXPORT sighandler_t signal(int number, sighandler_t handler) {
    if (!next_signal) find_next();
    sighandler_t before = next_signal(number, handler);
    return (void *)before == (void *)write_and_end ? SIG_DFL : before;
}
