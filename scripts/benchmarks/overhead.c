/* Prints the nanoseconds per MPI call of a rank that sends to itself, and the number of timed calls.
 * With no peer to wait for, the loop shows all that a tracer adds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS_PER_ROUND = 4 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

/* Nested, so that a backtrace has five frames to walk. The barrier rules out a tail call. */
#define CALLER(name, callee)                                                                                           \
    __attribute__((noinline)) static void name(void) {                                                                 \
        callee();                                                                                                      \
        __asm__ volatile("");                                                                                          \
    }

__attribute__((noinline)) static void exchange(void) {
    double out = 1, in;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

CALLER(sweep, exchange)
CALLER(solve, sweep)
CALLER(step, solve)

int main(int argc, char **argv) {
    long rounds = argc > 1 ? atol(argv[1]) / CALLS_PER_ROUND : 0;
    if (rounds < 1) return fprintf(stderr, "usage: %s CALLS\n", argv[0]), 2;
    MPI_Init(&argc, &argv);
    double start_ns = now_ns();
    for (long i = 0; i < rounds; i++) step();
    double ns = now_ns() - start_ns;
    printf("timed %.3f %ld\n", ns / (double)(rounds * CALLS_PER_ROUND), rounds * CALLS_PER_ROUND);
    return MPI_Finalize();
}
