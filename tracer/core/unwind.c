#include "core/unwind.h"

#include <dlfcn.h>
#include <execinfo.h>

#include "core/base.h"

int (*gv_unwind)(void **frames, int most);
static const char *unwinder;

static void load(void) {
    /* libunwind frees a thread's cache after ThreadSanitizer has let go of that thread, which crashes it. */
    bool thread_sanitizer = dlsym(RTLD_DEFAULT, "__tsan_init");
    /* Local scope, or libunwind would take over the program's C++ exceptions from libgcc. */
    void *library = thread_sanitizer ? NULL : dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    void *frame;
    gv_unwind = library ? dlsym(library, "unw_backtrace") : NULL;
    unwinder = "libunwind";
    if (!gv_unwind) {
        dlerror(); /* not the program's error */
        gv_unwind = backtrace;
        unwinder = "libgcc";
    }
    if (gv_unwind(&frame, 1) < 1) unwinder = "none";
}

const char *gv_load_unwinder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return unwinder;
}
