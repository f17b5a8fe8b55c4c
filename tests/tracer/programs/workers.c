/* usage: workers WAVES THREADS STEPS. A wave's threads all record at one time, and end before the next wave. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "marks.h"

static pthread_barrier_t all_started;
static int steps;

static void *work(void *number) {
    char name[32];
    snprintf(name, sizeof name, "worker %ld", (long)number);
    BEGIN(name);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < steps; i++) {
        BEGIN("step");
        END();
    }
    return NULL; /* with its region open, which the buffer's next owner must not inherit */
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int waves = atoi(argv[1]), count = atoi(argv[2]);
    steps = atoi(argv[3]);
    pthread_t threads[count];
    pthread_barrier_init(&all_started, NULL, count);
    for (long wave = 0; wave < waves; wave++) {
        for (long i = 0; i < count; i++)
            if (pthread_create(&threads[i], NULL, work, (void *)(wave * count + i))) return 1;
        for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    }
    return 0;
}
