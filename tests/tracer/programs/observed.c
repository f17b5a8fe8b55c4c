/* observed SCENARIO: what the writer thread should notice, in a region. Each runs until its standard input closes. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "marks.h"

static void *compute(void *name) {
    if (name) pthread_setname_np(pthread_self(), name);
    while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0)) spin_until(CLOCK_MONOTONIC, seconds(CLOCK_MONOTONIC) + 1e-3);
    return NULL;
}

static void *rest(void *unused) {
    pthread_setname_np(pthread_self(), "idle");
    for (;;) pause();
    return unused;
}

static void *compute_on(void *core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(atoi(core), &one);
    return sched_setaffinity(0, sizeof one, &one) ? NULL : compute("worker");
}

/* Half of its samples hold a sleep. */
static void *call_and_nap(void *unused) {
    for (int round = 0;; round++) {
        BEGIN("round");
        spin_until(CLOCK_THREAD_CPUTIME_ID, seconds(CLOCK_THREAD_CPUTIME_ID) + 4e-3);
        END();
        if (round % 2) usleep(20000);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t worker, idle;
    BEGIN("observed");
    if (argc > 2 && !strcmp(argv[1], "worker")) {
        pthread_create(&idle, NULL, rest, NULL);
        pthread_create(&worker, NULL, compute_on, argv[2]);
        pthread_detach(worker);
    }
    if (argc > 1 && !strcmp(argv[1], "caller")) pthread_create(&worker, NULL, call_and_nap, NULL), pthread_detach(worker);
    if (argc > 1 && !strcmp(argv[1], "grow")) {
        usleep(200000);
        if (mmap(NULL, 64 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED) return 1;
    }
    puts("ready");
    fflush(stdout);
    compute(NULL);
    END();
    return 0;
}
