/* Prints the outcome of invalid calls, which must not depend on tracing. */
#include <errno.h>
#include <mpi.h>
#include <stdio.h>

#define SHOW(call)                                                                                                     \
    do {                                                                                                               \
        errno = ENOTTY;                                                                                                \
        int code = call, seen = errno, class;                                                                          \
        MPI_Error_class(code, &class);                                                                                 \
        printf("%s: class %d, errno %d\n", #call, class, seen);                                                        \
    } while (0)

int main(void) {
    int data[4] = {0}, other[4];
    MPI_Comm world = MPI_COMM_WORLD, none = MPI_COMM_NULL;
    MPI_Datatype no_type = MPI_DATATYPE_NULL;
    MPI_Request r[2];
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    SHOW(MPI_Send(data, 1, MPI_INT, 99, 0, world));
    SHOW(MPI_Send(data, -1, MPI_INT, 0, 0, world));
    SHOW(MPI_Send(data, 1, no_type, 0, 0, world));
    SHOW(MPI_Send(data, 1, MPI_INT, 0, 0, none));
    SHOW(MPI_Isend(data, 1, MPI_INT, 0, -7, world, r));
    SHOW(MPI_Bcast(data, 1, MPI_INT, 99, world));
    SHOW(MPI_Neighbor_allgather(data, 1, no_type, other, 1, no_type, world));
    SHOW(MPI_Wait(NULL, MPI_STATUS_IGNORE));
    SHOW(MPI_Waitall(-1, r, MPI_STATUSES_IGNORE));
    SHOW(MPI_Comm_free(&none));
    SHOW(MPI_Comm_free(&world));
    SHOW(MPI_Type_free(&no_type));
    SHOW(MPI_Irecv(other, 1, MPI_INT, 0, 1, world, r));
    SHOW(MPI_Send(data, 4, MPI_INT, 0, 1, world));
    SHOW(MPI_Waitall(1, r, MPI_STATUSES_IGNORE)); /* truncated */
    SHOW(MPI_Barrier(world));
    return MPI_Finalize();
}
