/* Records what a call transfers: at once, as a posted request, or kept for a later MPI_Start. */
#include <stdlib.h>

#include "requests.h"

/* What a matched probe found, until it is received. */
static struct handles messages;

static void keep_request(struct call *call, const struct operation *operations, int count, enum status_use use) {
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
    if (!request->persistent) request_post(request, call->thread);
}

static inline void record(struct call *call, const struct operation *operations, int count, enum status_use use) {
    if (call->form != FORM_BLOCKING) {
        keep_request(call, operations, count, use);
        return;
    }
    for (const struct operation *operation = operations; operation < operations + count; operation++)
        gv_operation(call->thread, operation->role, operation->comm, operation->peer, operation->tag, operation->bytes);
}

static int64_t status_bytes(word status) {
    if (mpi.family == ABI_OPEN_MPI) return open_mpi_status_bytes((const void *)status);
    if (mpi.family == ABI_MPICH) return mpich_status_bytes((const void *)status);
    int64_t bytes = 0;
    return pmpi.Get_count_c((const void *)status, mpi.byte, &bytes) == 0 && bytes > 0 ? bytes : 0;
}

void read_status(struct operation *receive, const struct comm *comm, word status) {
    const int *fields = (const int *)status;
    if (receive->peer == GV_PEER_ANY) receive->peer = group_member(&comm->peers, fields[mpi.status_source]);
    if (receive->tag == GV_TAG_ANY && fields[mpi.status_tag] >= 0) receive->tag = fields[mpi.status_tag];
    receive->bytes = status_bytes(status);
}

static int32_t as_tag(word tag) { return (int32_t)tag == mpi.any_tag ? GV_TAG_ANY : (int32_t)tag; }

static inline struct operation describe_send(const struct call *call, int32_t dest, word tag, word count, word type) {
    int64_t bytes = dest == mpi.proc_null ? 0 : payload(call, count, type);
    return (struct operation){GV_ROLE_SEND, call->comm_id, comm_peer(call->comm, dest), (int32_t)tag, bytes};
}

static inline struct operation describe_receive(const struct call *call, word tag, word count, word type) {
    struct operation receive = {GV_ROLE_RECEIVE, call->comm_id, call->peer, as_tag(tag), 0};
    if (call->rank == mpi.proc_null) return receive;
    if (call->form != FORM_BLOCKING)
        receive.bytes = payload(call, count, type);
    else if (call->status)
        read_status(&receive, call->comm, call->status);
    return receive;
}

HOT void sent(struct call *call, word tag, word count, word type) {
    struct operation send = describe_send(call, call->rank, tag, count, type);
    record(call, &send, 1, STATUS_UNUSED);
}

HOT void received(struct call *call, word tag, word count, word type) {
    struct operation receive = describe_receive(call, tag, count, type);
    record(call, &receive, 1, call->rank == mpi.proc_null ? STATUS_UNUSED : STATUS_USED);
}

/* MPICH leaves stale values in the status of MPI_Isendrecv. */
HOT void exchanged(struct call *call, word dest, word send_tag, word send_count, word send_type, word tag, word count,
                   word type) {
    struct operation both[] = {describe_send(call, (int32_t)dest, send_tag, send_count, send_type),
                               describe_receive(call, tag, count, type)};
    enum status_use use = mpi.family == ABI_OPEN_MPI ? STATUS_USED : STATUS_UNUSED;
    record(call, both, 2, call->rank == mpi.proc_null ? STATUS_UNUSED : use);
}

/* Both sides must state the same total, so the status has nothing to add. */
void partitioned(struct call *call, enum gv_role role, word tag, word partitions, word count, word type) {
    int64_t bytes = call->rank == mpi.proc_null ? 0 : (int32_t)partitions * type_bytes(call, (int64_t)count, type);
    record(call, &(struct operation){role, call->comm_id, call->peer, as_tag(tag), bytes}, 1, STATUS_UNUSED);
}

HOT void collective(struct call *call, int64_t bytes) {
    record(call, &(struct operation){GV_ROLE_COLLECTIVE, call->comm_id, call->peer, 0, bytes}, 1, STATUS_UNUSED);
}

void accessed(struct call *call, word count, word type) {
    int64_t bytes = rooted_payload(call, count, type);
    record(call, &(struct operation){GV_ROLE_OTHER, call->comm_id, call->peer, 0, bytes}, 1, STATUS_UNUSED);
}

void matched(struct call *call, word message) {
    struct operation *found = call->rank == mpi.proc_null || !call->status ? NULL : tables_allocate(sizeof *found);
    if (!found) return;
    *found = (struct operation){GV_ROLE_RECEIVE, call->comm_id, call->peer, GV_TAG_ANY, 0};
    read_status(found, call->comm, call->status);
    LOCK_TABLES_IN_SCOPE;
    free(handles_get(&messages, handle_at(message, 0)));
    if (!handles_put(&messages, handle_at(message, 0), found)) free(found);
}

/* The message leaves the table now, since another thread may get its handle before the call returns. */
void on_message(struct call *call, word message) {
    if (!message) return;
    LOCK_TABLES_IN_SCOPE;
    struct operation *found = call->heap = handles_get(&messages, handle_at(message, 0));
    if (!found) return;
    handles_remove(&messages, handle_at(message, 0));
    call->comm_id = found->comm;
    call->peer = found->peer;
}

void received_message(struct call *call) {
    static const struct operation from_nobody = {GV_ROLE_RECEIVE, 0, GV_PEER_NONE, GV_TAG_ANY, 0};
    record(call, call->heap ? call->heap : &from_nobody, 1, STATUS_UNUSED);
}
