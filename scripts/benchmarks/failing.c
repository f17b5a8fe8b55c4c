/* usage: failing HOW RANK STEP. An MPI job for failures.py, in which that rank fails in that step.
 * The comments name the lines that gvarp must find. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LEAK_BYTES (1 << 20)

static int *volatile nowhere;
static char *volatile leaked;

__attribute__((noinline)) static void fail(const char *how) {
    if (!strcmp(how, "segv")) *nowhere = 1;                  /* segv */
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 7); /* abort */
    if (!strcmp(how, "exit")) exit(3);                       /* exit */
    if (!strcmp(how, "memory")) memset(leaked = malloc(LEAK_BYTES), 1, LEAK_BYTES);
}

int main(int argc, char **argv) {
    int rank, size;
    static double out[4096], in[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < 2000; step++) {
        int faulty = rank == atoi(argv[2]) && step >= atoi(argv[3]);
        usleep(3000);
        if (faulty) fail(argv[1]);
        MPI_Sendrecv(out, 64, MPI_DOUBLE, (rank + 1) % size, 0, in, 64, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Allreduce(out, in, faulty && !strcmp(argv[1], "sizes") ? 64 : 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* sizes */
    }
    return MPI_Finalize();
}
