/* usage: long_run SECONDS. A thousand cheap calls each millisecond; prints how many calls it made. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    long long calls = 2, milliseconds = 1000 * atoll(argv[1]);
    int value = 0;
    MPI_Request request;
    struct timespec due;
    MPI_Init(&argc, &argv);
    clock_gettime(CLOCK_MONOTONIC, &due);
    while (milliseconds--) {
        for (int i = 0; i < 250; i++, calls += 4) {
            MPI_Isend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
        if ((due.tv_nsec += 1000000) >= 1000000000) due.tv_sec++, due.tv_nsec -= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    printf("%lld\n", calls);
    return MPI_Finalize();
}
