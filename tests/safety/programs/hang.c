/* usage: hang HOW. After 200 steps the last rank goes its own way, and the job never ends. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOW(name) (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    int rank, size, value = 0, done = 0;
    MPI_Request request;
    const char *given = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    if (HOW("init") && atoi(given) == 1) pause();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < 200; step++) {
        usleep(1000);
        if (step % 50 == 49) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        else MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == size - 1) {
        if (HOW("receive")) MPI_Recv(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pause();
    }
    if (HOW("poll")) {
        MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        while (!done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); /* stuck */
    return MPI_Finalize();
}
