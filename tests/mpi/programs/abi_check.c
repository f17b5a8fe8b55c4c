/* Compares the tracer's table for an ABI with the real header and library. */
#include "abi.h"

#include <stddef.h>

#include "expect.h"

#define HANDLE(handle) (sizeof(handle) == 4 ? (uint32_t)(word)(handle) : (word)(handle))

int main(void) {
    MPI_Status status;
    const int64_t large = 5000000123;
    MPI_Init(NULL, NULL);
    MPI_Status_set_elements_x(&status, MPI_BYTE, large);
    MPI_Status_set_cancelled(&status, 1);
#if defined(OPEN_MPI)
    const struct abi abi = OPEN_MPI_ABI;
    extern char world __asm__("ompi_mpi_comm_world"), no_comm __asm__("ompi_mpi_comm_null"),
        no_type __asm__("ompi_mpi_datatype_null");
    CHECK(open_mpi_status_bytes(&status) == large);
    CHECK((word)&world == HANDLE(MPI_COMM_WORLD) && (word)&no_comm == HANDLE(MPI_COMM_NULL));
    CHECK((word)&no_type == HANDLE(MPI_DATATYPE_NULL));
#else
#if defined(MPICH_NUMVERSION)
    const struct abi abi = MPICH_ABI;
    CHECK(mpich_status_bytes(&status) == large);
#else
    const struct abi abi = STANDARD_ABI;
#endif
    CHECK(abi.comm_world == HANDLE(MPI_COMM_WORLD) && abi.comm_null == HANDLE(MPI_COMM_NULL));
    CHECK(abi.datatype_null == HANDLE(MPI_DATATYPE_NULL) && abi.byte == HANDLE(MPI_BYTE));
#endif
    CHECK(abi.handle_bytes == sizeof(MPI_Comm) && abi.handle_bytes == sizeof(MPI_Request));
    CHECK(abi.handle_bytes == sizeof(MPI_Datatype) && abi.handle_bytes == sizeof(MPI_Group));
    CHECK(abi.handle_bytes == sizeof(MPI_Win) && abi.handle_bytes == sizeof(MPI_Message));
    CHECK(sizeof(MPI_File) == sizeof(word) && sizeof(MPI_Count) == 8);
    CHECK(abi.in_place == (word)MPI_IN_PLACE);
    CHECK(abi.status_ignore == (word)MPI_STATUS_IGNORE && abi.status_ignore == (word)MPI_STATUSES_IGNORE);
    CHECK(abi.any_source == MPI_ANY_SOURCE && abi.any_tag == MPI_ANY_TAG && abi.proc_null == MPI_PROC_NULL);
    CHECK(abi.root == MPI_ROOT && abi.undefined == MPI_UNDEFINED);
    CHECK(abi.thread_multiple == MPI_THREAD_MULTIPLE && MPI_THREAD_SERIALIZED < MPI_THREAD_MULTIPLE);
    CHECK(abi.cart == MPI_CART && abi.graph == MPI_GRAPH && abi.dist_graph == MPI_DIST_GRAPH);
    CHECK(abi.unsupported_operation == MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(abi.status_bytes == sizeof status && sizeof status <= MAX_STATUS_BYTES);
    CHECK(abi.status_source * sizeof(int) == offsetof(MPI_Status, MPI_SOURCE));
    CHECK(abi.status_tag * sizeof(int) == offsetof(MPI_Status, MPI_TAG));
    CHECK(MPI_MAX_LIBRARY_VERSION_STRING <= 8192);
    printf("checked family %d\n", abi.family);
    return MPI_Finalize();
}
