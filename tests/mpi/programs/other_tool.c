/* Another profiling tool, to be preloaded. */
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Allreduce(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    calls++;
    return PMPI_Allreduce(out, in, count, type, op, comm);
}

int MPI_Finalize(void) {
    printf("the other tool saw %d\n", calls);
    return PMPI_Finalize();
}
