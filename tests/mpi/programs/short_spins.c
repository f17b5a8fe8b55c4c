/* Spins of a few polls each, so that time which is counted twice shows in its run. */
#include <mpi.h>

enum { SPINS = 3000, POLLS = 4 };

int main(int argc, char **argv) {
    int flag;
    MPI_Init(&argc, &argv);
    for (int spin = 0; spin < SPINS; spin++) {
        for (int i = 0; i < POLLS; i++) MPI_Iprobe(0, 6, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_SELF);
    }
    return MPI_Finalize();
}
