/* Reaches one site along 36 paths in a seeded random order, through frames of equal and of changing size, and prints
 * how often it took each. */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>

#include "marks.h"

static int taken[6][6], outer, inner;
static void (*const hops[6])(int);

__attribute__((noinline)) static void site(void) {
    gvarp_region_begin("site", 0);
    gvarp_region_end();
    taken[outer][inner]++;
}

#define HOP(name, bytes)                                                                                               \
    __attribute__((noinline)) static void name(int first) {                                                            \
        void *room = alloca(bytes);                                                                                    \
        first ? hops[inner](0) : site();                                                                               \
        __asm__ volatile("# " #name : : "r"(room));                                                                    \
    }

HOP(hop0, 16) HOP(hop1, 16) HOP(hop2, 16) HOP(hop3, 16) HOP(hop4, 16) HOP(hop5, 16 << rand() % 16)
static void (*const hops[6])(int) = {hop0, hop1, hop2, hop3, hop4, hop5};

int main(void) {
    srand(1);
    for (int i = 0; i < 20000; i++) {
        outer = rand() % 6, inner = rand() % 6;
        hops[outer](1);
    }
    for (int i = 0; i < 36; i++) printf("hop%d hop%d %d\n", i % 6, i / 6, taken[i / 6][i % 6]);
}
