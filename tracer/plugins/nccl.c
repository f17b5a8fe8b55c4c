/* libgvarp-nccl.so, which NCCL opens because jsirun names it in NCCL_PROFILER_PLUGIN. Exported from the preloaded
 * library, this symbol would displace that of a user's plugin. */
#include <dlfcn.h>

#include "nccl/abi.h"

static int decline(void **context, uint64_t hash, int *wanted_events, const char *name, int hosts, int size, int place, void *logger) {
    (void)hash, (void)name, (void)hosts, (void)size, (void)place, (void)logger;
    *context = NULL;
    *wanted_events = 0;
    return GV_NCCL_SUCCESS;
}

/* A child that runs without the tracer still inherits the variable, and asks for no event. */
__attribute__((visibility("default"))) struct gv_nccl_profiler ncclProfiler_v5 = {.name = "gvarp", .init = decline};

__attribute__((constructor)) static void connect_to_tracer(void) {
    void (*fill)(struct gv_nccl_profiler *) = dlsym(RTLD_DEFAULT, "gvarp_nccl_profiler");
    if (fill) fill(&ncclProfiler_v5);
    else dlerror();
}
