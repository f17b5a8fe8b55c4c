/* A million writes of 16 bytes to the given file. Blocks of them go in turn through whatever `write` is bound to and straight
 * to libc, so that a change in the machine's speed falls on both alike. Prints the CPU time
 * of a direct write in nanoseconds, and the ratio of the two ways' totals. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKS = 500, WRITES = 2000 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    double ns[2] = {0};
    ssize_t (*volatile ways[2])(int, const void *, size_t) = {write, dlsym(dlopen(LIBC_SO, RTLD_NOW), "write")};
    int fd = argc > 1 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    if (fd < 0) return fprintf(stderr, "usage: %s WRITABLE_FILE\n", argv[0]), 2;
    MPI_Init(&argc, &argv);
    for (int block = 0; block < BLOCKS; block++) {
        for (int turn = 0; turn < 2; turn++) {
            int way = (block + turn) % 2;
            double start_ns = now_ns();
            for (int i = 0; i < WRITES; i++)
                if (ways[way](fd, "0123456789abcde\n", 16) != 16) return perror(argv[1]), 1;
            ns[way] += (now_ns() - start_ns) / WRITES / BLOCKS;
        }
    }
    printf("timed %.1f %.4f\n", ns[1], ns[0] / ns[1]);
    return MPI_Finalize();
}
