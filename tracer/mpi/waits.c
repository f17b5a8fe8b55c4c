/* The rarer ways in which requests start and end. */
#include "waits.h"

void watch_requests(struct call *call, word count, word requests) { watch(call, (int32_t)count, requests, 0, 0); }

bool was_cancelled(word status) {
    int cancelled = 0;
    pmpi.Test_cancelled((const void *)status, &cancelled);
    return cancelled;
}

/* After an error, the requests that ended are those whose handles MPI has reset. `statuses` may be 0. */
void completed_despite_error(struct gv_thread *thread, word requests, word watched, int32_t count, word statuses) {
    struct call call = {.thread = thread, .request = requests, .watched = watched, .count = count, .status = statuses};
    for (int32_t i = 0; i < call.count; i++)
        if (handle_at(call.request, i) != watched_handle(&call, i))
            end_request(&call, i, GV_ROLE_COMPLETE, status_at(&call, i));
}

void started(struct call *call) {
    LOCK_TABLES_IN_SCOPE;
    for (int32_t i = 0; i < call->count; i++) {
        struct request *request = watched_request(call, i);
        if (!request || !request->persistent) continue;
        request_post(request, call->thread, request->operations, request->count);
        /* Open MPI swaps in a new request where a buffered send is still under way. */
        if (handle_at(call->request, i) != request->handle) request_rename(request, handle_at(call->request, i));
    }
}

void request_freed(struct call *call) {
    if (call->count) end_request(call, 0, GV_ROLE_FREED, 0);
}

void request_cancelled(struct call *call) {
    LOCK_TABLES_IN_SCOPE;
    struct request *request = call->count ? watched_request(call, 0) : NULL;
    if (request) request->cancelling = true;
}
