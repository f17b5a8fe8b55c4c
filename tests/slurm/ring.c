/* usage: ring SECONDS [BYTES [hang]]. Each step sleeps for STEP_US and trades a message with both neighbours. Sleeping in
 * place of computing lets many ranks share few cores. Rank 0 prints the Unix time of each 25th step. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef STEP_US
#define STEP_US 2000
#endif

int main(int argc, char **argv) {
    int rank, size, bytes = argc > 2 ? atoi(argv[2]) : 1024;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *out = calloc(bytes, 1), *in = calloc(bytes, 1);
    double end_s = MPI_Wtime() + atof(argv[1]);
    for (int over = 0; !over;) {
        for (int step = 0; step < 25; step++) {
            usleep(STEP_US);
            for (int way = -1; way <= 1; way += 2)
                MPI_Sendrecv(out, bytes, MPI_CHAR, (rank + size + way) % size, 0, in, bytes, MPI_CHAR, (rank + size - way) % size, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        if (rank == 0) printf("%ld.%09ld\n", (long)now.tv_sec, now.tv_nsec), fflush(stdout);
        int late = MPI_Wtime() > end_s;
        MPI_Allreduce(&late, &over, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    if (argc > 3 && rank == 1) pause();
    MPI_Barrier(MPI_COMM_WORLD);
    free(out);
    free(in);
    return MPI_Finalize();
}
