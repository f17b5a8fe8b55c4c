#include "core/unwind.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <unwind.h>

#include "core/base.h"

/* glibc's, which uses libgcc. libunwind is faster, but it keeps a pipe among the program's descriptors, and reads and
 * writes those numbers even after the program has reused them. */
int (*gv_unwind)(void **frames, int most) = backtrace;
static bool works;
static __typeof__(_Unwind_Backtrace) *walk_stack;
static __typeof__(_Unwind_GetIPInfo) *_Atomic address_of;

static void load(void) {
    void *frame;
    works = gv_unwind(&frame, 1) == 1;
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library && (walk_stack = dlsym(library, "_Unwind_Backtrace"))) address_of = dlsym(library, "_Unwind_GetIPInfo");
    dlerror(); /* not the program's error */
}

struct walk {
    void **frames;
    int count, most;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *state) {
    struct walk *walk = state;
    int interrupted;
    void *address = (void *)address_of(context, &interrupted);
    if (interrupted) walk->count = 0;
    else if (walk->count < walk->most) walk->frames[walk->count++] = address;
    return interrupted ? _URC_END_OF_STACK : _URC_NO_REASON;
}

int gv_unwind_unless_in_handler(void **frames, int most) {
    struct walk walk = {frames, 0, most};
    if (address_of) walk_stack(visit, &walk);
    return walk.count;
}

const char *gv_load_unwinder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return works ? "libgcc" : "none";
}
