/* ROCTX's nested ranges, by preloading. The library that the program was linked with still gets its calls. */
#include "core/next.h"
#include "device/device.h"
#include "regions/ranges.h"

#include <dlfcn.h>
#include <string.h>

/* RCCL marks its own calls and threads. */
static bool is_wanted(void *site) {
    static __thread struct { void *site; bool from_rccl; } known[8];
    if (!gv_device_wanted()) return false;
    size_t slot = gv_hash(0, (uintptr_t)site) >> 61;
    if (known[slot].site != site) {
        Dl_info place;
        known[slot].from_rccl = dladdr(site, &place) && !strncmp(basename(place.dli_fname), "librccl", 7);
        known[slot].site = site;
    }
    return !known[slot].from_rccl;
}

GV_EXPORT int roctxRangePushA(const char *name) {
    void *site = __builtin_return_address(0);
    int (*real)(const char *) = gv_next_function("roctxRangePushA", site);
    int level = real ? real(name) : 0;
    if (is_wanted(site)) gv_range_push(name, site);
    return level;
}

GV_EXPORT int roctxRangePop(void) {
    void *site = __builtin_return_address(0);
    int (*real)(void) = gv_next_function("roctxRangePop", site);
    if (is_wanted(site)) gv_range_pop(site);
    return real ? real() : 0;
}
