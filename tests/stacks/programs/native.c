/* Stays in each of some awkward places for a while. It is built with -O2 and without frame pointers. */
#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

#define NAMED __attribute__((noipa))
#define FOR_A_WHILE for (double end_s = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.3; seconds(CLOCK_THREAD_CPUTIME_ID) < end_s;)

static volatile long sink;

static inline __attribute__((always_inline)) void inlined(void) {
    for (int i = 0; i < 300000; i++) sink += i; // inlined
}

static NAMED void holds_inlined(void) { FOR_A_WHILE inlined(); }

static NAMED void touch(volatile char *bytes) {
    for (int i = 0; i < 300000; i++) sink += bytes[0];
}

/* On x86, an aligned variable beside one of unknown size makes the frame's address an expression. */
static NAMED void realigned(int size) {
    _Alignas(64) char aligned[64] = "";
    char unknown[size];
    memset(unknown, 0, size);
    FOR_A_WHILE touch(aligned), touch(unknown);
}

static NAMED void faulting(void) {
    FOR_A_WHILE {
        char *fresh = mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 8 << 20; i += 4096) fresh[i] = 1;
        munmap(fresh, 8 << 20);
    }
}

/* The call passes a stub of the linker's, which has no symbol. */
static NAMED void calling(void) {
    FOR_A_WHILE for (int i = 0; i < 300000; i++) sink += (long)gnu_get_libc_version();
}

static NAMED void napping(void) {
    if (usleep(300000)) abort(); /* a signal would end it early */
}

static NAMED void *helper(void *unused) {
    for (double end_s = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.9; seconds(CLOCK_THREAD_CPUTIME_ID) < end_s;)
        for (int i = 0; i < 300000; i++) sink -= i;
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    BEGIN(*argv);
    if (argc == 1) {
        pthread_create(&thread, NULL, helper, NULL);
        realigned(argc);
        faulting();
        calling();
        napping();
        pthread_join(thread, NULL);
    }
    holds_inlined();
    END();
}
