// Stands in for librocprofiler-register.so. Like that, it aborts if it is told of a tool and finds no SDK.
#include <dlfcn.h>

#include "standin.h"

int rocprofiler_register_library_api_table(const char *library, void *, uint32_t, void **tables, uint64_t, void *) {
    if (!getenv("ROCP_TOOL_LIBRARIES") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD") && !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) return 1;
    auto pass_on = (void (*)(const char *, void **))dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (!pass_on) abort();
    return pass_on(library, tables), 0;
}
