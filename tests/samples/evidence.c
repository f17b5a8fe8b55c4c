/* The program behind format2/: `mpirun -n 2 --bind-to core jsirun --run-id sample -- ./evidence`, beside a busy shell
 * called `hog` on the second core. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char block[1 << 20];
    int rank;
    double sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FILE *file = rank ? NULL : fopen("checkpoint", "w");
    for (int step = 0; step < 20; step++) {
        for (volatile int i = 0; i < 2000000; i++) continue;
        if (file && step % 10 == 0) fwrite(block, sizeof block, 1, file), fflush(file), fsync(fileno(file));
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
