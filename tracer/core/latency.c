/* A few lines of our own are flushed and read back. So every load goes to memory, and the program's data stay in the caches. */
#include "core/latency.h"

#include "core/clock.h"

/* Prefetchers stay within a page. The further line spreads ours over the caches' sets. */
#define SPACING_BYTES (4096 + 64)
#define STRIDE 7 /* has no factor in common with the number of lines, so the round visits each */

static struct line {
    const struct line *next;
    char unused[SPACING_BYTES - sizeof(void *)];
} lines[GV_LATENCY_LOADS] __attribute__((aligned(64)));

void gv_prepare_latency(void) {
    for (int i = 0; i < GV_LATENCY_LOADS; i++) lines[i].next = &lines[(i + STRIDE) % GV_LATENCY_LOADS];
}

#if defined __x86_64__
#define FLUSH(address) __asm__ volatile("clflush (%0)" : : "r"(address) : "memory")
#define WAIT_FOR_MEMORY() __asm__ volatile("mfence; lfence" : : : "memory")
#elif defined __aarch64__
#define FLUSH(address) __asm__ volatile("dc civac, %0" : : "r"(address) : "memory")
#define WAIT_FOR_MEMORY() __asm__ volatile("dsb sy; isb" : : : "memory")
#endif

__attribute__((no_sanitize("address", "thread", "undefined"))) int64_t gv_time_latency(void) {
#ifdef FLUSH
    for (int i = 0; i < GV_LATENCY_LOADS; i++) FLUSH(&lines[i]);
    WAIT_FOR_MEMORY();
    int64_t start = gv_ticks();
    WAIT_FOR_MEMORY();
    const volatile struct line *line = lines;
    for (int i = 0; i < GV_LATENCY_LOADS; i++) line = line->next;
    WAIT_FOR_MEMORY();
    return gv_most(gv_ticks() - start, 0);
#else
    return 0;
#endif
}
