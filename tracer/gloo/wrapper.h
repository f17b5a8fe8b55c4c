/* What Gloo's wrappers share. */
#pragma once
#include "core/calls.h"

#define GLOO_METHOD(rest) "_ZN4c10d16ProcessGroupGloo" rest

/* gv_enter for a call that may throw. Its native caller is always PyTorch, so only a line of Python is a site. */
#define GLOO_ENTER(function, comm, peer)                                                                  \
    ({                                                                                                    \
        struct gv_thread *entered_ = gv_enter(function, NULL, comm, peer);                                \
        if (entered_) gv_watch_frame(entered_, __builtin_frame_address(0), __builtin_return_address(0));  \
        entered_;                                                                                         \
    })

static inline void gloo_returned(struct gv_thread *thread) {
    gv_returned(thread);
    gv_watch_frame(thread, NULL, NULL);
}
