/* usage: flood THREADS STEPS. Marks regions as fast as it can, lets a stalled disk resume, and marks some more. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

static long steps;
static pthread_barrier_t flooded;

static void *work(void *unused) {
    for (long i = 1; i <= steps; i++)
        if (gvarp_region_begin) gvarp_region_begin("flood", i), END();
    pthread_barrier_wait(&flooded);
    close(open("resume", O_WRONLY | O_CREAT, 0600));
    for (int i = 0; i < 1000; i++) BEGIN("calm"), usleep(1500), END();
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int count = atoi(argv[1]);
    pthread_t threads[count];
    steps = atol(argv[2]);
    pthread_barrier_init(&flooded, NULL, count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL)) return 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return 0;
}
