/* Spins of every length modulo 8, in which a pause comes just before the poll that succeeds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

enum { SPINS = 8, POLLS = 2000, PAUSE_US = 5000 };

/* A traced call would end the spin, so the message is sent through the MPI library's own function. */
static void send_unseen(int *out) {
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);
    __typeof__(&PMPI_Send) send = dlsym(dlopen(library.dli_fname, RTLD_NOW), "PMPI_Send");
    send(out, 1, MPI_INT, 0, 5, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int spin = 0; spin < SPINS; spin++) {
        int in, flag = 0;
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_INT, 0, 5, MPI_COMM_WORLD, &request);
        for (int i = 0; !flag; i++) {
            if (i == POLLS + spin) send_unseen(&i), usleep(PAUSE_US);
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
