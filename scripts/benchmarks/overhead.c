/* Prints the nanoseconds per MPI call of a rank that sends to itself, in wall and in CPU time, and the number of timed calls.
 * With no peer to wait for, the loop shows all that a tracer adds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CALLS_PER_ROUND = 4 };

static double now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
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

__attribute__((noinline)) static void reduce(void) {
    double out = 1, in;
    for (int i = 0; i < CALLS_PER_ROUND; i++) MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void (*round_of_calls)(void);

CALLER(sweep, round_of_calls)
CALLER(solve, sweep)
CALLER(step, solve)

int main(int argc, char **argv) {
    long rounds = argc > 2 ? atol(argv[2]) / CALLS_PER_ROUND : 0;
    if (rounds < 1) return fprintf(stderr, "usage: %s exchange|allreduce CALLS\n", argv[0]), 2;
    round_of_calls = strcmp(argv[1], "allreduce") ? exchange : reduce;
    MPI_Init(&argc, &argv);
    double start_ns = now_ns(CLOCK_MONOTONIC), cpu_start_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (long i = 0; i < rounds; i++) step();
    double ns = now_ns(CLOCK_MONOTONIC) - start_ns, cpu_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_start_ns;
    long calls = rounds * CALLS_PER_ROUND;
    printf("timed %.3f %.3f %ld\n", ns / (double)calls, cpu_ns / (double)calls, calls);
    return MPI_Finalize();
}
