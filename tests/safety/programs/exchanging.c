/* Two ranks exchange messages of many forms, each as large as its step's number tells. Rank 1's disk stalls at first. */
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

int main(int argc, char **argv) {
    static char out[512], in[3][512];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 90; step++) {
        int bytes = step + 1, other = 1 - rank;
        MPI_Request requests[3];
        MPI_Irecv(in[0], 512, MPI_CHAR, MPI_ANY_SOURCE, 5000, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(in[1], 512, MPI_CHAR, other, step % 3, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(out, bytes, MPI_CHAR, other, 5000, MPI_COMM_WORLD, &requests[2]);
        /* The loss begins and ends while these requests are open. */
        if (rank && step == 30) {
            sleep(1);
            for (int i = 0; i < 300000; i++) BEGIN("flood"), END();
        }
        if (rank && step == 60) close(open("resume", O_WRONLY | O_CREAT, 0600)), sleep(1);
        MPI_Send(out, bytes, MPI_CHAR, other, step % 3, MPI_COMM_WORLD);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(out, in[2], bytes, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
