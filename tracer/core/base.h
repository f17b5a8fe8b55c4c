/* Small things that the whole core uses. */
#pragma once
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The tracer writes numbers as they lie in memory, and the trace format is little-endian."
#endif

#define GV_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define GV_HIDDEN __attribute__((visibility("hidden"))) /* on a variable's declaration, saves an instruction at each use */
#define GV_COLD __attribute__((noinline, cold))
#define GV_INLINE static inline __attribute__((always_inline))
#define GV_LENGTH(array) (sizeof(array) / sizeof *(array))
#define GV_LOAD(atomic, order) atomic_load_explicit(&(atomic), memory_order_##order)
#define GV_STORE(atomic, value, order) atomic_store_explicit(&(atomic), value, memory_order_##order)

struct gv_caller {
    int error, cancel_state;
};

static inline struct gv_caller gv_save_caller(void) {
    struct gv_caller caller = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

static inline void gv_restore_caller(struct gv_caller *caller) {
    pthread_setcancelstate(caller->cancel_state, NULL);
    errno = caller->error;
}

/* Until the end of the block, system calls neither change the program's errno nor cancel its thread. */
#define GV_PROTECT_CALLER struct gv_caller caller_ __attribute__((cleanup(gv_restore_caller), unused)) = gv_save_caller()

static inline int64_t gv_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t gv_most(int64_t a, int64_t b) { return a > b ? a : b; }

GV_INLINE uint64_t gv_hash(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

static inline uint64_t gv_hash_text(uint64_t hash, const char *text) {
    for (size_t i = 0; i < GV_MAX_NAME_BYTES && text[i]; i++) hash = (hash ^ (uint8_t)text[i]) * 0x100000001b3;
    return gv_hash(hash, 1);
}
