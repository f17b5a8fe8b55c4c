/* Records what a call transfers: at once, as a posted request, or kept for a later MPI_Start. */
#pragma once
#include "payload.h"
#include "requests.h"

#pragma GCC visibility push(hidden)

GV_INLINE void keep_request(struct call *call, const struct operation *operations, int count, enum status_use use) {
    struct comm *wildcard = operations[count - 1].peer == GV_PEER_ANY ? call->comm : NULL;
    if (wildcard) comm_hold(wildcard);
    LOCK_TABLES_IN_SCOPE;
    struct request *request = request_add(handle_at(call->request, 0), call->request, call->thread);
    if (!request) return;
    for (int i = 0; i < count; i++) request->operations[i] = operations[i];
    request->count = (uint8_t)count;
    request->status_use = use;
    request->comm = wildcard;
    request->persistent = call->form == FORM_PERSISTENT;
    request->active = request->cancelling = false;
    if (!request->persistent) request_post(request, call->thread, operations, count);
}

GV_INLINE void record(struct call *call, const struct operation *operations, int count, enum status_use use) {
    if (call->form != FORM_BLOCKING) {
        keep_request(call, operations, count, use);
        return;
    }
    for (const struct operation *operation = operations; operation < operations + count; operation++)
        gv_operation(call->thread, operation->role, operation->comm, operation->peer, operation->tag, operation->bytes);
}

int64_t ask_status_bytes(word status);

GV_INLINE int64_t status_bytes(word status) {
    if (mpi.family == ABI_OPEN_MPI) return open_mpi_status_bytes((const void *)status);
    if (mpi.family == ABI_MPICH) return mpich_status_bytes((const void *)status);
    return ask_status_bytes(status);
}

/* Fills in a receive's true peer, tag and size. `comm` is read only for a wildcard source. */
GV_INLINE void read_status(struct operation *receive, const struct comm *comm, word status) {
    const int *fields = (const int *)status;
    if (receive->peer == GV_PEER_ANY) receive->peer = group_member(&comm->peers, fields[mpi.status_source]);
    if (receive->tag == GV_TAG_ANY && fields[mpi.status_tag] >= 0) receive->tag = fields[mpi.status_tag];
    receive->bytes = status_bytes(status);
}

GV_INLINE int32_t as_tag(word tag) { return (int32_t)tag == mpi.any_tag ? GV_TAG_ANY : (int32_t)tag; }

GV_INLINE struct operation describe_send(const struct call *call, int32_t dest, word tag, word count, word type) {
    int64_t bytes = dest == mpi.proc_null ? 0 : payload(call, count, type);
    return (struct operation){GV_ROLE_SEND, call->comm_id, comm_peer(call->comm, dest), (int32_t)tag, bytes};
}

GV_INLINE struct operation describe_receive(const struct call *call, word tag, word count, word type) {
    struct operation receive = {GV_ROLE_RECEIVE, call->comm_id, call->peer, as_tag(tag), 0};
    if (call->rank == mpi.proc_null) return receive;
    if (call->form != FORM_BLOCKING)
        receive.bytes = payload(call, count, type);
    else if (call->status)
        read_status(&receive, call->comm, call->status);
    return receive;
}

STEP void sent(struct call *call, word tag, word count, word type) {
    struct operation send = describe_send(call, call->rank, tag, count, type);
    record(call, &send, 1, STATUS_UNUSED);
}

STEP void received(struct call *call, word tag, word count, word type) {
    struct operation receive = describe_receive(call, tag, count, type);
    record(call, &receive, 1, call->rank == mpi.proc_null ? STATUS_UNUSED : STATUS_USED);
}

/* MPICH leaves stale values in the status of MPI_Isendrecv. */
STEP void exchanged(struct call *call, word dest, word send_tag, word send_count, word send_type, word tag, word count,
                   word type) {
    struct operation both[] = {describe_send(call, (int32_t)dest, send_tag, send_count, send_type),
                               describe_receive(call, tag, count, type)};
    enum status_use use = mpi.family == ABI_OPEN_MPI ? STATUS_USED : STATUS_UNUSED;
    record(call, both, 2, call->rank == mpi.proc_null ? STATUS_UNUSED : use);
}

STEP void collective(struct call *call, int64_t bytes) {
    record(call, &(struct operation){GV_ROLE_COLLECTIVE, call->comm_id, call->peer, 0, bytes}, 1, STATUS_UNUSED);
}

#pragma GCC visibility pop
