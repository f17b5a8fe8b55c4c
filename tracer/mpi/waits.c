/* Calls that start and end requests. MPI overwrites the handles, so they are copied beforehand. */
#include "requests.h"

static word watch(struct call *call, int32_t count, word requests, int32_t status_count, word statuses) {
    call->count = 0;
    call->status = statuses;
    if (count <= 0 || !requests) return statuses;
    bool own_statuses = status_count && statuses == mpi.status_ignore;
    size_t bytes = (size_t)count * sizeof(word) + (own_statuses ? (size_t)status_count * MAX_STATUS_BYTES : 0);
    word *copy = bytes <= sizeof call->scratch ? call->scratch : (call->heap = tables_allocate(bytes));
    if (!copy) return statuses;
    for (int32_t i = 0; i < count; i++) copy[i] = handle_at(requests, i);
    call->watched = (word)copy;
    call->request = requests;
    call->count = count;
    if (own_statuses) call->status = (word)(copy + count);
    return call->status;
}

void watch_requests(struct call *call, word count, word requests) { watch(call, (int32_t)count, requests, 0, 0); }

HOT word watch_any(struct call *call, word count, word requests, word status) {
    return watch(call, (int32_t)count, requests, 1, status);
}

word watch_some(struct call *call, word count, word requests, word statuses) {
    return watch(call, (int32_t)count, requests, (int32_t)count, statuses);
}

HOT word watch_all(struct call *call, word count, word requests, word statuses) {
    call->status_per_request = true;
    return watch_some(call, count, requests, statuses);
}

HOT word watch_one(struct call *call, word request, word status) { return watch_all(call, 1, request, status); }

static word watched_handle(const struct call *call, int32_t index) { return ((const word *)call->watched)[index]; }

static struct request *watched_request(const struct call *call, int32_t index) {
    word address = call->request + (word)index * (word)mpi.handle_bytes;
    return request_find(watched_handle(call, index), address, call->thread);
}

static word status_at(const struct call *call, int32_t index) {
    return call->status ? call->status + (word)index * (word)mpi.status_bytes : 0;
}

/* Tells whom a wait is for, should it never return. */
void show_request(struct call *call) {
    if (!call->count) return;
    call->thread = NULL;
    LOCK_TABLES_IN_SCOPE;
    const struct request *request = watched_request(call, 0);
    if (!request) return;
    call->comm_id = request->operations[request->count - 1].comm;
    call->peer = request->operations[request->count - 1].peer;
}

static void record_end(struct call *call, const struct request *request, enum gv_role role, word status) {
    int cancelled = 0;
    if (request->cancelling && status) pmpi.Test_cancelled((const void *)status, &cancelled);
    for (int i = 0; i < request->count; i++) {
        struct operation operation = request->operations[i];
        if (cancelled) {
            operation.bytes = 0;
        } else if (status && request->status_use == STATUS_USED && operation.role == GV_ROLE_RECEIVE) {
            read_status(&operation, request->comm, status);
        }
        gv_end_request(call->thread, cancelled ? GV_ROLE_CANCELLED : role, request->posted[i], operation.peer,
                       operation.tag, operation.bytes);
    }
}

/* Returns whether the request was active. `status` may be 0. */
static bool end_request(struct call *call, int32_t index, enum gv_role role, word status) {
    bool was_active;
    struct comm *held = NULL;
    {
        LOCK_TABLES_IN_SCOPE;
        struct request *request = watched_request(call, index);
        if (!request) return false;
        was_active = request->active;
        if (was_active) record_end(call, request, role, status); /* queries of a status take no lock of MPI's */
        request->active = false;
        if (!request->persistent || handle_at(call->request, index) != request->handle) held = request_remove(request);
    }
    if (held) comm_release(held);
    return was_active;
}

HOT bool completed_all(struct call *call) {
    bool any = false;
    for (int32_t i = 0; i < call->count; i++) any |= end_request(call, i, GV_ROLE_COMPLETE, status_at(call, i));
    return any;
}

static bool completed(struct call *call, int32_t index, word status) {
    if (index < 0 || index >= call->count) return false;
    return end_request(call, index, GV_ROLE_COMPLETE, status);
}

bool completed_any(struct call *call, word index) {
    return call->count && completed(call, *(const int *)index, status_at(call, 0));
}

bool completed_some(struct call *call, word count, word indices) {
    bool any = false;
    for (int32_t i = 0; call->count && i < *(const int *)count; i++)
        any |= completed(call, ((const int *)indices)[i], status_at(call, i));
    return any;
}

/* After an error, the requests that ended are those whose handles MPI has reset. */
void completed_despite_error(struct call *call) {
    for (int32_t i = 0; i < call->count; i++)
        if (handle_at(call->request, i) != watched_handle(call, i))
            end_request(call, i, GV_ROLE_COMPLETE, call->status_per_request ? status_at(call, i) : 0);
}

void started(struct call *call) {
    LOCK_TABLES_IN_SCOPE;
    for (int32_t i = 0; i < call->count; i++) {
        struct request *request = watched_request(call, i);
        if (!request || !request->persistent) continue;
        request_post(request, call->thread);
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
