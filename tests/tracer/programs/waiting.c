/* Sleeps for 0.2 s, then computes for 0.2 s on a core that it shares with a busy thread. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "marks.h"

static void *compete(void *unused) {
    spin_until(CLOCK_THREAD_CPUTIME_ID, 60);
    return unused;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one)) return 1;
    BEGIN("asleep");
    usleep(200000);
    END();
    pthread_t rival;
    if (pthread_create(&rival, NULL, compete, NULL)) return 1;
    BEGIN("crowded");
    spin_until(CLOCK_THREAD_CPUTIME_ID, seconds(CLOCK_THREAD_CPUTIME_ID) + 0.2);
    END();
    return 0;
}
