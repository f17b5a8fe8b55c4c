/* Our handler stands in for the default action of the signals that end a process, and only for that. The program sees
 * the default in its place, and a handler of its own replaces it. Such a handler usually ends by restoring the default
 * and raising the signal again, which then arrives here. So this runs only when the process is about to die. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/finish.h"
#include "core/fork.h"
#include "core/record.h"
#include "core/state.h"
#include "failures/hooks.h"
#include "failures/notes.h"

#define GRACE_S 2 /* the signal may have interrupted malloc, for which the writer then waits in vain */
/* Open MPI's launcher kills all other ranks once the first has obeyed SIGTERM. They get this long to write. */
#define LINGER_NS 150000000

static bool is_crash(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL || number == SIGTRAP || number == SIGABRT;
}

static bool is_fatal(int number) {
    return is_crash(number) || number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGXCPU ||
           number == SIGUSR1 || number == SIGUSR2;
}

static int (*next_sigaction)(int, const struct sigaction *, struct sigaction *);
static sighandler_t (*next_signal)(int, sighandler_t), (*next_sysv_signal)(int, sighandler_t);
static _Atomic bool watching;
static struct sigaction hidden[NSIG]; /* the default actions that ours have replaced, with their flags and masks */
static _Atomic pid_t dying_thread;
static sigjmp_buf give_up;
static volatile bool can_give_up;

GV_AFTER_FORK { dying_thread = 0; }

/* Looked up at load, because dlsym is not safe in a signal handler. A sanitizer needs them earlier, as it starts. */
__attribute__((constructor, no_sanitize("thread"))) static void find_next(void) {
    next_sigaction = dlsym(RTLD_NEXT, "sigaction");
    next_signal = dlsym(RTLD_NEXT, "signal");
    next_sysv_signal = dlsym(RTLD_NEXT, "__sysv_signal");
}

/* It formats the path by hand, since a signal handler calls it. */
static bool runs_same_program(pid_t pid) {
    char digits[16] = "", path[48], *first = digits + sizeof digits - 1;
    for (; pid > 0; pid /= 10) *--first = '0' + pid % 10;
    strcpy(stpcpy(stpcpy(path, "/proc/"), first), "/exe");
    struct stat theirs, ours;
    return !stat(path, &theirs) && !stat("/proc/self/exe", &ours) && theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static void sleep_until(int64_t time_ns) {
    struct timespec until = {time_ns / 1000000000, time_ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) continue;
}

/* Runs `work`, which a fault or the timer may cut short. */
static void try_to(void (*work)(struct gv_failure *), struct gv_failure *failure, int number) {
    int timer = 0;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number, ._sigev_un._tid = dying_thread};
    const bool timed = !syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
    if (!sigsetjmp(give_up, 1)) {
        can_give_up = true;
        if (timed) syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = GRACE_S}, NULL);
        work(failure);
    }
    if (timed) syscall(SYS_timer_delete, timer);
    can_give_up = false;
}

static void write_trace(struct gv_failure *failure) {
    if (failure) gv_flush_interrupted();
    else gv_finish(true);
}

static void write_last_words(int number, const siginfo_t *signal) {
    pid_t sender = signal->si_code == SI_USER || signal->si_code == SI_TKILL || signal->si_code == SI_QUEUE ? signal->si_pid : 0;
    /* A worker that its own program dismisses has finished; a rank was killed. */
    bool dismissed = number == SIGTERM && !gv_process.size && runs_same_program(getppid()) && runs_same_program(sender);
    struct gv_failure *failure = dismissed ? NULL : gv_begin_note(GV_FAILURE_SIGNAL, number);
    if (failure) {
        failure->sender = sender;
        /* The unwinder faults on a damaged stack. What it has found by then is still worth having. */
        if (is_crash(number)) try_to(gv_add_stack, failure, number);
        gv_end_note(failure);
    }
    try_to(write_trace, failure, number);
    if (failure && number == SIGTERM && gv_process.size > 1) sleep_until(failure->time_ns + LINGER_NS);
}

/* The signal strikes again as the handler returns, so that a core dump shows the program's own registers and fault. */
static void die_on_return(int number, siginfo_t *signal, ucontext_t *interrupted) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    next_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigdelset(&interrupted->uc_sigmask, number); /* sigsuspend and its like would block it again */
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, signal)) raise(number);
}

static void stand_in(int number, siginfo_t *signal, void *interrupted) {
    GV_PROTECT_CALLER;
    pid_t self = syscall(SYS_gettid), first = 0;
    if (!gv_recording_here()) return die_on_return(number, signal, interrupted);
    if (atomic_compare_exchange_strong(&dying_thread, &first, self)) {
        write_last_words(number, signal);
    } else if (first != self) {
        sleep_until(gv_clock_ns(CLOCK_MONOTONIC) + (GRACE_S + 1) * 1000000000LL); /* the first thread ends the process */
    } else if (!is_crash(number) && signal->si_code != SI_TIMER) {
        return; /* Slurm and a launcher may both send SIGTERM */
    } else if (can_give_up) {
        siglongjmp(give_up, 1);
    }
    die_on_return(number, signal, interrupted);
}

__attribute__((no_sanitize("thread"))) static void replace_default(int number) {
    if (!watching || !is_fatal(number)) return;
    GV_PROTECT_CALLER;
    struct sigaction now, ours = {.sa_sigaction = stand_in, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART};
    if (next_sigaction(number, NULL, &now) || now.sa_handler != SIG_DFL || next_sigaction(number, &ours, &now)) return;
    if (now.sa_handler == SIG_DFL) hidden[number] = now;
    else next_sigaction(number, &now, NULL); /* another thread has just set a handler */
}

void gv_watch_signals(void) {
    if (!next_sigaction) find_next();
    watching = getpid() != 1; /* by default, the first process of a container ignores signals */
    for (int number = 1; number < NSIG; number++) replace_default(number);
}

__attribute__((no_sanitize("thread"))) GV_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    if (!next_sigaction) find_next();
    bool to_default = action && action->sa_handler == SIG_DFL;
    int result = next_sigaction(number, action, before);
    if (!result && before && before->sa_sigaction == stand_in) *before = hidden[number];
    if (!result && to_default) replace_default(number);
    return result;
}

static sighandler_t set_handler(sighandler_t (**next)(int, sighandler_t), int number, sighandler_t handler) {
    if (!*next) find_next();
    sighandler_t before = (*next)(number, handler);
    if (handler == SIG_DFL) replace_default(number);
    return (void *)before == (void *)stand_in ? SIG_DFL : before;
}

GV_EXPORT sighandler_t signal(int number, sighandler_t handler) { return set_handler(&next_signal, number, handler); }
/* This is `signal` in a program that is compiled as strict ISO C. */
GV_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) { return set_handler(&next_sysv_signal, number, handler); }
