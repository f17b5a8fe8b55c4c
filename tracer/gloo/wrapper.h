/* What Gloo's wrappers share. */
#pragma once
#include "core/calls.h"

#define GLOO_METHOD(rest) "_ZN4c10d16ProcessGroupGloo" rest

/* The native caller is always PyTorch, so only a line of Python is a site. */
static inline struct gv_thread *gloo_enter(const struct gv_function *function, int32_t comm, int32_t peer) {
    return gv_enter(function, NULL, comm, peer);
}

struct gloo_arguments {
    void *words[7]; /* no method has more */
};

/* Calls PyTorch's function, and marks its return in `thread`, unless that is NULL. If it throws, as after a timeout,
 * the call stays pending until the thread's next one, so that a job which dies of it still shows where it hung. */
void *gloo_call(struct gv_thread *thread, void *function, struct gloo_arguments arguments);
#define GLOO_CALL(thread, symbol, ...) gloo_call(thread, TORCH_FUNCTION(void *, symbol), (struct gloo_arguments){{__VA_ARGS__}})
