/* Preloaded: from its fifth call on, MPI_Reduce_scatter_block on rank 1 has the fault that FAULT names. */
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int MPI_Reduce_scatter_block(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    static int calls;
    static float elsewhere[1024];
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *fault = rank == 1 && ++calls >= 5 ? getenv("FAULT") : "";
    if (!strcmp(fault, "freeze")) raise(SIGSTOP);
    if (!strcmp(fault, "error")) return MPI_ERR_INTERN;
    int code = PMPI_Reduce_scatter_block(send, strcmp(fault, "nothing") ? receive : elsewhere, count, type, op, comm);
    if (!strcmp(fault, "wrong")) ((float *)receive)[count - 1] += 1;
    if (!strcmp(fault, "nan")) ((float *)receive)[count - 1] = NAN;
    return code;
}
