#include "core/reference.h"

#include "core/clock.h"

#define REFERENCE_ROUNDS 160 /* of 24 operations; a pass must be long beside the clock's steps of up to 25 ns */
#define CHAIN_ROUNDS 64      /* of 4 multiplications */

/* The compiler must neither merge the operations nor move them into vectors. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define FOUR_TIMES(statement) statement; statement; statement; statement
/* Aligned, so that code around it does not change how the core fetches the loop. */
#define LOOP __attribute__((noinline, aligned(64), no_sanitize("address", "thread", "undefined"))) static void

LOOP independent_operations(int rounds) {
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, step = 7;
    KEEP(step);
    /* Additions of a register: some cores add constants without executing anything. */
    for (; rounds; rounds--) {
        FOUR_TIMES(a += step; KEEP(a); b ^= step; KEEP(b); c += step; KEEP(c); d ^= step; KEEP(d); e += step; KEEP(e);
                   f ^= step; KEEP(f));
    }
}

LOOP dependent_operations(int rounds) {
    uint64_t product = 3;
    KEEP(product);
    for (; rounds; rounds--) {
        FOUR_TIMES(product *= product; KEEP(product));
    }
}

/* Once all earlier instructions have finished. The vDSO's clock does the same by itself. */
GV_INLINE int64_t ordered_ticks(void) {
#ifdef __x86_64__
    __builtin_ia32_lfence();
#elif defined __aarch64__
    __asm__ volatile("isb");
#endif
    return gv_ticks();
}

/* The first pass only warms up what the program, a system call or another task has displaced. Of the other three
 * the middle one counts, which leaves out an interrupt. */
GV_INLINE int64_t typical_pass(void (*loop)(int), int rounds) {
    int64_t times[5];
    int passes = 4;
    KEEP(passes); /* unrolled, each pass would have cold code of its own */
    for (int pass = 0; pass <= passes; pass++) {
        times[pass] = ordered_ticks();
        if (pass < passes) loop(rounds);
    }
    int64_t a = times[2] - times[1], b = times[3] - times[2], c = times[4] - times[3];
    return gv_most(gv_most(gv_least(a, b), gv_least(gv_most(a, b), c)), 0);
}

int64_t gv_time_reference(void) { return typical_pass(independent_operations, REFERENCE_ROUNDS); }

int64_t gv_time_chain(void) { return typical_pass(dependent_operations, CHAIN_ROUNDS); }
