/* usage: late_faults DUTY. A step takes 20 ms, of which this share is computed and the rest slept, and then exchanges
 * 32 KB. Once the file `hang` appears, the last rank stands still until it is gone, and then the job ends. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define STEP_S 0.02
#define BYTES 32768

static double cpu_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
    static char out[BYTES], in[BYTES];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double duty = atof(argv[1]);
    for (int step = 0, ends = 0; !ends; step++) {
        for (double until = cpu_s() + duty * STEP_S; cpu_s() < until;)
            for (volatile int i = 0; i < 10000; i++) continue;
        if (duty < 1) usleep((1 - duty) * STEP_S * 1e6);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, (rank + 1) % size, 0, in, BYTES, MPI_BYTE, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (; rank == size - 1 && !access("hang", F_OK); ends = 1) sleep(1);
        MPI_Allreduce(MPI_IN_PLACE, &ends, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (!rank && step % 50 == 0) puts("50 steps"), fflush(stdout);
    }
    return MPI_Finalize();
}
