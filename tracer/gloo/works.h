/* Operations that were posted to Gloo and not yet waited for. PyTorch calls each a Work. */
#pragma once
#include "core/record.h"
#include "gloo/groups.h"

struct gloo_work {
    const void *handle; /* NULL once another has its address */
    struct gv_request request;
    struct gloo_group group;
    int32_t peer, tag;
    int64_t bytes;
    bool has_future; /* the program may wait for that instead, and let go of the work */
    bool finished;
};

/* Which works a wait is for. */
enum gloo_awaited {
    GLOO_ONE_WORK,
    GLOO_FUTURES,          /* all that have a future */
    GLOO_FINISHED_FUTURES, /* which future it was is not known, but those that have finished need no other wait */
};

/* Within the posting call. It ends the requests of works that the program has dropped. */
void gloo_add_work(struct gv_thread *thread, struct gloo_work work);
void gloo_work_has_future(const void *handle);
void gloo_work_finished(const void *handle);
/* Copies the oldest such work, and with `take` forgets it. */
bool gloo_find_work(enum gloo_awaited awaited, const void *handle, bool take, struct gloo_work *work);
