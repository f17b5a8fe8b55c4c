/* usage: falling_rank segv|abort. Rank 1 fails in that way, while the others wait for it. */
#include <mpi.h>
#include <string.h>

static int *volatile nowhere;

__attribute__((noinline)) static void fail(const char *how) {
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    *nowhere = 1;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 20; step++) {
        if (rank == 1 && step == 10) fail(argv[1]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
