/* A wrapper whose name PyTorch does not have is never called, and what it would record would be missing unnoticed. */
#include <string.h>

#include "core/state.h"
#include "core/warn.h"
#include "core/text.h"
#include "torch/abi.h"

#ifdef __x86_64__

#define GLOO_PREFIX "gloo_"

extern const struct torch_name __start_torch_names[] GV_HIDDEN, __stop_torch_names[] GV_HIDDEN;
#define EACH_NAME(name) for (const struct torch_name *name = __start_torch_names; name < __stop_torch_names; name++)

/* Whether any of the names exists whose purpose begins with that many bytes of `purpose`. */
static bool any_exists(const char *purpose, size_t bytes) {
    EACH_NAME(name) if (!strncmp(name->purpose, purpose, bytes) && gv_next_function(name->symbol, NULL)) return true;
    return false;
}

static bool is_first_for_purpose(const struct torch_name *name) {
    EACH_NAME(other) if (!strcmp(other->purpose, name->purpose)) return other == name;
    return false;
}

void torch_check_names(void) {
    static _Atomic bool checked;
    if (GV_LOAD(checked, relaxed) || !gv_tracing() || atomic_exchange(&checked, true)) return;
    GV_PROTECT_CALLER;
    bool has_gloo = any_exists(GLOO_PREFIX, strlen(GLOO_PREFIX)); /* a build may leave it out */
    struct gv_text missing = {0};
    EACH_NAME(name) {
        bool expected = strcmp(name->purpose, TORCH_OPTIONAL) && (has_gloo || strncmp(name->purpose, GLOO_PREFIX, strlen(GLOO_PREFIX)));
        if (!expected || !is_first_for_purpose(name)) continue;
        if (!any_exists(name->purpose, strlen(name->purpose) + 1)) gv_text_printf(&missing, "%s%s", missing.length ? ", " : "", name->purpose);
    }
    if (missing.length)
        gv_warn("this PyTorch lacks functions that gvarp wraps (%s), so some steps, loaders or Gloo calls are not recorded. Use "
                "PyTorch 2.11 to 2.14, or a newer gvarp.", missing.data);
    gv_text_free(&missing);
}

#endif
