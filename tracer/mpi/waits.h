/* Calls that end requests. MPI overwrites the handles, so they are copied beforehand. */
#pragma once
#include "transfers.h"

#pragma GCC visibility push(hidden)

/* The `watch` functions return the statuses to pass on. */
GV_INLINE word watch(struct call *call, int32_t count, word requests, int32_t status_count, word statuses) {
    call->count = 0;
    call->status = statuses;
    if (count <= 0 || !requests) return statuses;
    bool own_statuses = status_count && statuses == mpi.status_ignore;
    size_t bytes = (size_t)count * sizeof(word) + (own_statuses ? (size_t)status_count * MAX_STATUS_BYTES : 0);
    word *copy = bytes <= SCRATCH_WORDS * sizeof(word) ? call->scratch : (call->heap = tables_allocate(bytes));
    if (!copy) return statuses;
    for (int32_t i = 0; i < count; i++) copy[i] = handle_at(requests, i);
    call->watched = (word)copy;
    call->request = requests;
    call->count = count;
    if (own_statuses) call->status = (word)(copy + count);
    return call->status;
}

STEP word watch_any(struct call *call, word count, word requests, word status) {
    return watch(call, (int32_t)count, requests, 1, status);
}

STEP word watch_some(struct call *call, word count, word requests, word statuses) {
    return watch(call, (int32_t)count, requests, (int32_t)count, statuses);
}

STEP word watch_all(struct call *call, word count, word requests, word statuses) {
    call->status_per_request = true;
    return watch_some(call, count, requests, statuses);
}

STEP word watch_one(struct call *call, word request, word status) { return watch_all(call, 1, request, status); }

GV_INLINE word watched_handle(const struct call *call, int32_t index) { return ((const word *)call->watched)[index]; }

GV_INLINE struct request *watched_request(const struct call *call, int32_t index) {
    word address = call->request + (word)index * (word)mpi.handle_bytes;
    return request_find(watched_handle(call, index), address, call->thread);
}

GV_INLINE word status_at(const struct call *call, int32_t index) {
    return call->status ? call->status + (word)index * (word)mpi.status_bytes : 0;
}

/* Tells whom a wait is for, should it never return. */
STEP void show_request(struct call *call) {
    if (!call->count) return;
    call->thread = NULL;
    LOCK_TABLES_IN_SCOPE;
    const struct request *request = watched_request(call, 0);
    if (!request) return;
    call->comm_id = request->operations[request->count - 1].comm;
    call->peer = request->operations[request->count - 1].peer;
}

bool was_cancelled(word status);

GV_INLINE void record_end(struct call *call, const struct request *request, enum gv_role role, word status) {
    bool cancelled = GV_UNLIKELY(request->cancelling) && status && was_cancelled(status);
    for (int i = 0; i < (GV_UNLIKELY(request->count > 1) ? 2 : 1); i++) {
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
GV_INLINE bool end_request(struct call *call, int32_t index, enum gv_role role, word status) {
    bool was_active;
    struct comm *held;
    {
        LOCK_TABLES_IN_SCOPE;
        struct slot *slot = oldest_by_handle.count ? handles_slot(&oldest_by_handle, watched_handle(call, index)) : NULL;
        struct request *request = slot ? slot->value : NULL;
        if (!request) return false;
        bool alone = request_is_alone(request);
        if (GV_UNLIKELY(!alone)) request = watched_request(call, index);
        was_active = request->active;
        if (was_active) record_end(call, request, role, status); /* queries of a status take no lock of MPI's */
        request->active = false;
        if (request->persistent && handle_at(call->request, index) == request->handle) return was_active;
        held = request->comm;
        if (GV_UNLIKELY(!alone)) request_remove(request);
        else handles_vacate(&oldest_by_handle, slot), request_recycle(request);
    }
    if (held) comm_release(held);
    return was_active;
}

/* The `completed` functions return whether any operation ended. */
STEP bool completed_all(struct call *call) {
    bool any = false;
    for (int32_t i = 0; i < call->count; i++) any |= end_request(call, i, GV_ROLE_COMPLETE, status_at(call, i));
    return any;
}

GV_INLINE bool completed(struct call *call, int32_t index, word status) {
    if (index < 0 || index >= call->count) return false;
    return end_request(call, index, GV_ROLE_COMPLETE, status);
}

STEP bool completed_any(struct call *call, word index) {
    return call->count && completed(call, *(const int *)index, status_at(call, 0));
}

STEP bool completed_some(struct call *call, word count, word indices) {
    bool any = false;
    for (int32_t i = 0; call->count && i < *(const int *)count; i++)
        any |= completed(call, ((const int *)indices)[i], status_at(call, i));
    return any;
}

#pragma GCC visibility pop
