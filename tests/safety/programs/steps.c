/* usage: steps SCENARIO [NUMBER]. MPI programs that go on to the end whatever happens to their trace. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SCENARIO(name) if (!strcmp(argv[1], name))

static void local_calls(long count) {
    while (count--) MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

int main(int argc, char **argv) {
    int rank, number = argc > 2 ? atoi(argv[2]) : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    local_calls(10);
    MPI_Barrier(WORLD);
    SCENARIO("calls") local_calls(number);
    SCENARIO("shell") {
        if (rank == 0 && system(argv[2])) return 1;
        MPI_Barrier(WORLD);
        local_calls(1000);
    }
    SCENARIO("fork") {
        if (!fork()) _exit(0);
        wait(NULL);
        if (system("true")) return 1;
    }
    SCENARIO("requests") { /* all of them start in one call, and end in one */
        MPI_Request *requests = malloc(number * sizeof *requests);
        for (int i = 0; i < number; i++) MPI_Recv_init(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[i]);
        MPI_Startall(number, requests);
        MPI_Waitall(number, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < number; i++) MPI_Request_free(&requests[i]);
        free(requests);
    }
    SCENARIO("forever") for (struct timespec now;; usleep(20000)) {
        MPI_Barrier(WORLD);
        clock_gettime(CLOCK_REALTIME, &now);
        if (rank == 0) printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec), fflush(stdout);
    }
    SCENARIO("leave") { /* rank 1 makes more calls, so it keeps fewer of the barriers; it skips the last */
        for (int i = 0; i < number; i++) local_calls(rank ? 300 : 100), MPI_Barrier(WORLD);
        if (rank) pause();
    }
    SCENARIO("_exit") _exit(0);
    SCENARIO("signal") usleep(1600000), raise(number);
    MPI_Barrier(WORLD);
    fputs("done\n", stdout); /* one write: MPICH unbuffers stdout, and puts would interleave the ranks */
    return MPI_Finalize();
}
