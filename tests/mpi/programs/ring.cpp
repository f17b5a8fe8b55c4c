// The same calls as ring.F90 and ring.py.
#include <mpi.h>

#include <vector>

int main() {
    int me, size;
    std::vector<double> out(10), in(20);
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 5; i++) {
        MPI_Request r[2];
        MPI_Irecv(in.data(), 20, MPI_DOUBLE, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, &r[0]);
        MPI_Isend(out.data(), 10, MPI_DOUBLE, (me + 1) % size, i, MPI_COMM_WORLD, &r[1]);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, in.data(), 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in.data(), 2, MPI_DOUBLE, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
