/* spin SECONDS RANK FROM TO [sleep]: steps of 25 ms on the clock, which take twice as long on RANK (-1 for all)
 * between those times; with `sleep`, it sleeps the extra time. Prints the Unix time at which the steps began,
 * and the share of them that ended over a tenth late on some rank.
 * Steps are long beside a time slice, so that other load on the machine hardly changes them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    const double step = 0.025, seconds = atof(argv[1]), from = atof(argv[3]), to = atof(argv[4]);
    int rank, slow_rank = atoi(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double began = now();
    MPI_Bcast(&began, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    double steps = 0, late = 0;
    for (double elapsed = 0; elapsed < seconds;) {
        int slow = (slow_rank < 0 || slow_rank == rank) && elapsed >= from && elapsed < to;
        double until = now() + step * (1 + slow);
        if (slow && argc > 5) usleep(step * 1e6);
        while (now() < until) {}
        steps++, late += now() > until + step * (1 + slow) / 10;
        elapsed = now() - began;
        MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Allreduce(MPI_IN_PLACE, &late, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%.6f %.3f\n", began, late / steps);
    return MPI_Finalize();
}
