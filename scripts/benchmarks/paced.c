/* paced STEPS SLOW_RANK: each step spins on the clock twice, before two calls in one function. On SLOW_RANK (-1 for
 * none) the second spin takes 1.5 times as long. */
#include <mpi.h>
#include <stdlib.h>

static void spin(double seconds) {
    const double until = MPI_Wtime() + seconds;
    while (MPI_Wtime() < until) {}
}

__attribute__((noinline)) static void step(double slowdown) {
    double residual = 1;
    spin(0.01);
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    spin(0.04 * slowdown);
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int left = atoi(argv[1]); left > 0; left--) step(rank == atoi(argv[2]) ? 1.5 : 1);
    return MPI_Finalize();
}
