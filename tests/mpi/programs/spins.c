/* Spins on polls that fail, with pauses between the spins, and at last cancels its receive. */
#include <mpi.h>
#include <unistd.h>

enum { SPINS = 3, POLLS = 50000, PAUSE_US = 30000 };

int main(int argc, char **argv) {
    int in, flag = 0;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Irecv(&in, 1, MPI_INT, 0, 5, comm, &request);
    for (int i = 0; i < SPINS * POLLS; i++) {
        if (i && i % POLLS == 0) usleep(PAUSE_US);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < POLLS; i++) MPI_Iprobe(0, 6, comm, &flag, MPI_STATUS_IGNORE);
    for (int i = 0; !flag; i++) {
        if (i == POLLS) MPI_Cancel(&request);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
