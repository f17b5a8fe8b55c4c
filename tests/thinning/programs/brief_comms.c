/* Makes and frees 40,000 communicators, as NWChem does in two minutes. One of them is kept, and used again at the end. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Comm comm, idle = MPI_COMM_NULL;
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 40000; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Barrier(comm);
        if (i == 10000) idle = comm;
        else MPI_Comm_free(&comm);
    }
    sleep(4); /* the writer has two rounds */
    MPI_Barrier(idle);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
