/* The program behind format1/: `mpirun -n 2 jsirun --backtrace --events perf::PAGE-FAULTS --run-id sample -- ./ring`. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    double out[100] = {0}, in[100], sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 40; step++) {
        MPI_Request request;
        MPI_Irecv(in, 100, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &request);
        MPI_Send(out, 100, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (volatile int i = 0; i < 200000; i++) continue;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
