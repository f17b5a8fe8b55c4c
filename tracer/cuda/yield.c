/* The calls with which another profiler, such as torch.profiler, begins. We make way before passing them on. */
#include <dlfcn.h>

#include "cuda/source.h"

/* CUPTI often comes in with a library of local scope, where RTLD_NEXT does not look. */
static void *find_real(const char *name, const void *own, const void *return_address) {
    GV_PROTECT_CALLER;
    Dl_info caller;
    void *library = dladdr(return_address, &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *real = gv_cuda_symbol(library, name);
    if (library) dlclose(library);
    if (!real || real == own) real = dlsym(RTLD_NEXT, name);
    if (!real) real = gv_cuda_symbol(gv_loaded_cupti(), name);
    dlerror();
    return real;
}

#define YIELDING(name, parameters, ...) \
    GV_EXPORT int name parameters { \
        __typeof__(name) *real = find_real(#name, name, __builtin_return_address(0)); \
        if (!real) return GV_CUPTI_ERROR_NOT_INITIALIZED; \
        gv_cuda_yield(); \
        return real(__VA_ARGS__); \
    }

YIELDING(cuptiSubscribe, (void *subscriber, void *callback, void *data), subscriber, callback, data)
YIELDING(cuptiSubscribe_v2, (void *subscriber, void *callback, void *data, void *options), subscriber, callback, data, options)
YIELDING(cuptiActivityRegisterCallbacks, (void *request, void *complete), request, complete)
YIELDING(cuptiActivityRegisterTimestampCallback, (void *clock), clock)
YIELDING(cuptiActivityEnable, (int kind), kind)
