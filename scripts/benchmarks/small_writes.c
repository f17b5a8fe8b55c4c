/* A million writes of 16 bytes to the given file. Blocks of them go in turn through whatever `write` is bound to and straight
 * to libc, so that a change in the machine's speed falls on both alike. Prints the median
 * nanoseconds of a direct write, and the median ratio of the two ways. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKS = 2000, WRITES = 500 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b) { return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b); }

static double median(double *values) {
    qsort(values, BLOCKS, sizeof *values, compare);
    return values[BLOCKS / 2];
}

int main(int argc, char **argv) {
    static double ns[2][BLOCKS], ratios[BLOCKS];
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
            ns[way][block] = (now_ns() - start_ns) / WRITES;
        }
        ratios[block] = ns[0][block] / ns[1][block];
    }
    printf("timed %.1f %.4f\n", median(ns[1]), median(ratios));
    return MPI_Finalize();
}
