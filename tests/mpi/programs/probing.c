/* Prints which newer calls the library seems to have, before MPI_Init. It avoids mpi.h, which would
 * declare some of them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *, char ***), MPI_Finalize(void);
__attribute__((weak)) int MPI_Send_c(), PMPI_Isendrecv(), MPI_Request_get_status_all(), MPI_Barrier();

#define SHOW(name) printf(#name " %d %d\n", name != NULL, dlsym(RTLD_DEFAULT, #name) != NULL)

int main(void) {
    SHOW(MPI_Send_c);
    SHOW(PMPI_Isendrecv);
    SHOW(MPI_Request_get_status_all);
    SHOW(MPI_Barrier);
    MPI_Init(NULL, NULL);
    return MPI_Finalize();
}
