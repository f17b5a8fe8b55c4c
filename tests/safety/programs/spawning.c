/* usage: spawning [COMMAND...]. Spawns one process of COMMAND, which is to be this program without arguments. */
#include <mpi.h>
#include <stddef.h>

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(NULL, NULL);
    if (argc > 1) MPI_Comm_spawn(argv[1], argv + 2, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    else MPI_Comm_get_parent(&other);
    for (int i = 0; i < (argc > 1 ? 20 : 5); i++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
