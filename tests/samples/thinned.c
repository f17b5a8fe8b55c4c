/* The program behind format3/, built with -g: `mpirun -n 2 jsirun --run-id sample --thin-after 64K -- ./thinned`. */
#include <mpi.h>

static __attribute__((noinline)) void relax(void) {
    for (volatile int i = 0; i < 2000000; i++) continue;
}

int main(int argc, char **argv) {
    double sum = 0;
    MPI_Init(&argc, &argv);
    for (int step = 0; step < 400; step++) {
        relax();
        for (int i = 0; i < 100; i++) MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
