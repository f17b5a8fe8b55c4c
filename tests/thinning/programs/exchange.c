/* usage: exchange STEPS [HOW]. Every message's size tells its step, so a wrong match shows. With HOW, the job then hangs
 * or crashes. Each rank prints how often it called MPI_Test. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOW(name) (argc > 2 && !strcmp(argv[2], name))
#define SIZES 251

static char out[SIZES], in[3][SIZES];
static int peer, step;

/* It shares its channel and the collectives with the main thread. */
static void *help(void *unused) {
    MPI_Sendrecv(out, (step + 1) % SIZES, MPI_BYTE, peer, 1, in[0], SIZES, MPI_BYTE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return unused;
}

int main(int argc, char **argv) {
    int rank, provided, value = 0, done, tests = 0;
    MPI_Request requests[4], listener, cancelled;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    peer = 1 - rank;
    MPI_Irecv(&value, 1, MPI_INT, peer, 9, other, &listener);
    for (step = 0; step < atoi(argv[1]); step++) {
        int bytes = step % SIZES;
        usleep(500);
        MPI_Irecv(in[0], SIZES, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(in[1], SIZES, MPI_BYTE, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(out, bytes, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(out, bytes, MPI_BYTE, peer, 2, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(3, requests + 1, MPI_STATUSES_IGNORE);
        for (done = 0; !done; tests++) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 100 + step, in[2], SIZES, MPI_BYTE, peer, 100 + step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, in[2], bytes + 1, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD); /* the step's end */
        if (step % 100 == 50) {
            pthread_t thread;
            pthread_create(&thread, NULL, help, NULL);
            pthread_join(thread, NULL);
            MPI_Irecv(in[0], SIZES, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &cancelled);
            MPI_Cancel(&cancelled);
            MPI_Wait(&cancelled, MPI_STATUS_IGNORE);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    if (argc > 2 && rank == 1 && HOW("crash")) abort();
    if (argc > 2 && rank == 1) pause();
    if (HOW("collective") || HOW("crash")) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (!HOW("listener")) MPI_Send(&step, 1, MPI_INT, peer, 9, other);
    MPI_Wait(&listener, MPI_STATUS_IGNORE);
    printf("%d\n", tests);
    return MPI_Finalize();
}
