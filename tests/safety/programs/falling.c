/* usage: falling HOW. Records a step, and then fails in that way. It prints what it can see of its signals. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

static int *volatile nowhere;
static sigjmp_buf back;

static void *store(void *unused) {
    *nowhere = 1; // the fault
    return unused;
}

static void say(const char *text) {
    if (write(STDOUT_FILENO, text, strlen(text)) < 0) _exit(9);
}

static void raise_again(int number) { say("handled\n"), signal(number, SIG_DFL), raise(number); }
static void leave(int number) { say("handled\n"), _exit(number); }
static void go_on(int number) { siglongjmp(back, number); }

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    if (gvarp_region_begin) gvarp_region_begin("step", 0), gvarp_region_end();
    struct sigaction action;
    for (int number = 1; number < 32; number++)
        if (!sigaction(number, NULL, &action)) printf("%d %d\n", action.sa_handler == SIG_DFL, action.sa_flags & SA_SIGINFO);
    fflush(stdout);
    if (!strcmp(how, "again")) signal(SIGSEGV, raise_again);
    if (!strcmp(how, "leave")) signal(SIGSEGV, leave);
    if (!strcmp(how, "survive") && signal(SIGSEGV, go_on) == SIG_DFL && sigsetjmp(back, 1)) return 0;
    if (!strcmp(how, "abort")) abort();
    if (!strcmp(how, "exit")) exit(5);
    if (!strcmp(how, "jump")) ((void (*)(void))nowhere)();
    if (!strcmp(how, "suspend")) {
        sigset_t signals;
        sigfillset(&signals), sigprocmask(SIG_BLOCK, &signals, NULL), kill(getpid(), SIGTERM);
        sigemptyset(&signals), sigsuspend(&signals);
        return 0;
    }
    pthread_t threads[3];
    for (int i = 0; i < 3 && !strcmp(how, "threads"); i++) pthread_create(&threads[i], NULL, store, NULL);
    store(NULL);
    return 0;
}
