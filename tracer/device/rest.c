#include "device/rest.h"

#include <string.h>

#include "core/fork.h"
#include "device/hooks.h"

#define SAME_PLAN_NS 1000000

static _Atomic bool rests;
static _Atomic int64_t window_from_ns, window_to_ns;

GV_AFTER_FORK { rests = false; }

bool gv_device_rests(void) { return GV_LOAD(rests, relaxed); }

bool gv_device_in_window(int64_t now_ns, int64_t *change_ns) {
    int64_t to_ns = window_to_ns, from_ns = window_from_ns;
    *change_ns = !rests || now_ns >= to_ns ? INT64_MAX : now_ns < from_ns ? from_ns : to_ns;
    return !rests || (now_ns >= from_ns && now_ns < to_ns);
}

/* Whoever reads between the two stores sees no window, or a shorter one, and is woken afterwards. */
bool gv_set_device_window(int64_t from_ns, int64_t to_ns) {
    bool is_new = !rests || to_ns > window_to_ns + SAME_PLAN_NS || to_ns < window_to_ns - SAME_PLAN_NS;
    window_from_ns = from_ns;
    window_to_ns = to_ns;
    rests = true;
    return is_new;
}

/* These only hand work to the GPU. Copies to or from the host stay, as a program may wait in them. */
bool gv_device_call_rests(const char *name) {
    static const char *const prefixes[] = {"cuLaunch", "cuMemset", "cuMemcpyDtoD"};
    for (size_t i = 0; i < GV_LENGTH(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i]))) return true;
    return false;
}
