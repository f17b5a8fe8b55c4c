#include "core/unwind.h"

#include <execinfo.h>

#include "core/base.h"

/* glibc's, which uses libgcc. libunwind is faster, but it keeps a pipe among the program's descriptors, and reads and
 * writes those numbers even after the program has reused them. */
int (*gv_unwind)(void **frames, int most) = backtrace;
static bool works;

static void load(void) {
    void *frame;
    works = gv_unwind(&frame, 1) == 1;
}

const char *gv_load_unwinder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return works ? "libgcc" : "none";
}
