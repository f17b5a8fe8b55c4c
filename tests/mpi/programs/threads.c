/* Threads exchange on communicators of their own; the main thread ends their last requests. */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 4, ROUNDS = 2000 };

static MPI_Comm comms[THREADS];
static MPI_Request last[THREADS];
static int out[8], in[THREADS][64];

static void *work(void *argument) {
    int t = (int)(intptr_t)argument;
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Comm comm = comms[t];
        MPI_Datatype type;
        MPI_Request r[2];
        if (i % 500 == 0) MPI_Comm_dup(comms[t], &comm);
        MPI_Type_contiguous(1 + (i + t) % 8, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(in[t], 64, MPI_INT, MPI_ANY_SOURCE, t, comm, &r[0]);
        MPI_Isend(out, 1, type, 0, t, comm, &r[1]);
        MPI_Type_free(&type);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        if (comm != comms[t]) MPI_Comm_free(&comm);
    }
    MPI_Ibarrier(comms[t], &last[t]);
    return NULL;
}

int main(void) {
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    if (provided != MPI_THREAD_MULTIPLE) return 1;
    for (int t = 0; t < THREADS; t++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[t]);
    for (intptr_t t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, work, (void *)t);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    MPI_Waitall(THREADS, last, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
