/* exchange SECONDS: two ranks work for 2 ms on the clock, swap 256 KB and agree whether to go on. */
#include <mpi.h>
#include <stdlib.h>

enum { BYTES = 256 << 10 };

int main(int argc, char **argv) {
    static char out[BYTES], in[BYTES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double end = MPI_Wtime() + atof(argv[1]);
    for (int done = 0; !done;) {
        for (double until = MPI_Wtime() + 0.002; MPI_Wtime() < until;) {}
        MPI_Sendrecv(out, BYTES, MPI_BYTE, 1 - rank, 0, in, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        done = MPI_Wtime() > end;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
