/* An error handler leaves MPI_Send by an exception or by longjmp; then the program goes on, at several stack depths. */
#include <mpi.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>

static bool jump;
static std::jmp_buf before_call;

static void leave(MPI_Comm *, int *, ...) {
    MPI_Barrier(MPI_COMM_SELF); /* inside the failed call, and so not recorded */
    if (jump) std::longjmp(before_call, 1);
    throw 1;
}

__attribute__((noinline)) static void send_to(int rank) { MPI_Send(nullptr, 0, MPI_INT, rank, 0, MPI_COMM_WORLD); }

__attribute__((noinline)) static void deeper(int depth) {
    volatile char untouched[8192];
    untouched[0] = 0;
    if (depth) deeper(depth - 1);
    else MPI_Barrier(MPI_COMM_WORLD);
    untouched[1] = untouched[0];
}

int main(int argc, char **argv) {
    jump = !std::strcmp(argv[1], "longjmp");
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(leave, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    for (volatile int way = 0; way < 3; way = way + 1) {
        try {
            if (!setjmp(before_call)) way == 2 ? (void)MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD) : send_to(99);
        } catch (int) {
        }
        if (way == 0) send_to(MPI_PROC_NULL);
        else if (way == 1) MPI_Barrier(MPI_COMM_WORLD);
        else deeper(2);
    }
    std::fputs("done\n", stdout);
    return MPI_Finalize();
}
