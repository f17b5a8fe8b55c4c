/* usage: habits WHAT [NUMBER]. Takes 50 steps, does something that a tracer may get in the way of, and takes more. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

#define WHAT(name) if (!strcmp(argv[1], name))

static void steps(long count) {
    for (long i = 1; i <= count; i++)
        if (gvarp_region_begin) gvarp_region_begin("step", i), gvarp_region_end();
}

static _Atomic int forking = 1;

static void *name_regions(void *unused) {
    for (int i = 0; forking; i++) {
        char name[16];
        snprintf(name, sizeof name, "region %d", i % 1000);
        BEGIN(name), END(), sched_yield();
    }
    return unused;
}

/* A worker that is dismissed as soon as it has done its work. It says what it believes SIGTERM to do. */
static void dismiss_worker(void) {
    int done[2], status;
    char is_default;
    if (pipe(done)) exit(1);
    pid_t worker = fork();
    if (!worker) {
        struct sigaction action;
        steps(500);
        sigaction(SIGTERM, NULL, &action);
        if (write(done[1], action.sa_handler == SIG_DFL ? "y" : "n", 1) == 1) pause();
        exit(1);
    }
    if (read(done[0], &is_default, 1) != 1 || kill(worker, SIGTERM) || wait(&status) != worker) exit(1);
    printf("default %c, signal %d\n", is_default, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    exit(0);
}

int main(int argc, char **argv) {
    long number = argc > 2 ? atol(argv[2]) : 50;
    steps(50);
    WHAT("daemon") if (daemon(1, 1)) return 1;
    WHAT("worker") dismiss_worker();
    WHAT("user") printf("%s\n", unshare(CLONE_NEWUSER) ? strerror(errno) : "entered");
    WHAT("pids") printf("%s\n", unshare(CLONE_NEWUSER | CLONE_NEWPID) ? strerror(errno) : "entered");
    WHAT("overflow") ((volatile char *)malloc(number))[number] = 1;
    WHAT("statuses") { /* a failed exec writes two, as seconds of a hang would */
        steps(20000);
        for (int i = 0; i < 500; i++) execl("/", "/", NULL);
    }
    WHAT("forks") {
        pthread_t busy;
        pthread_create(&busy, NULL, name_regions, NULL);
        for (int i = 0; i < 10; i++)
            if (!fork()) steps(7), exit(0);
        while (wait(NULL) > 0) continue;
        forking = 0;
        pthread_join(busy, NULL);
    }
    steps(number);
    puts("done");
    return 0;
}
