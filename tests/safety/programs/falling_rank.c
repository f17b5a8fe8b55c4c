/* usage: falling_rank segv|abort|peer|sizes. Rank 1 fails in that way, while the others wait for it. */
#include <mpi.h>
#include <string.h>

static int *volatile nowhere;

__attribute__((noinline)) static void fail(const char *how) {
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(how, "peer")) MPI_Send(how, 1, MPI_CHAR, 99, 0, MPI_COMM_WORLD);
    if (!strcmp(how, "segv")) *nowhere = 1;
}

int main(int argc, char **argv) {
    static double parts[4096], sums[4096];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 20; step++) {
        if (rank == 1 && step == 10) fail(argv[1]);
        MPI_Allreduce(parts, sums, rank == 1 && step == 10 ? 64 : 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
