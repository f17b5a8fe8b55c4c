/* The rarer kinds of transfer. */
#include <stdlib.h>

#include "transfers.h"

/* What a matched probe found, until it is received. */
static struct handles messages;

int64_t ask_status_bytes(word status) {
    int64_t bytes = 0;
    return pmpi.Get_count_c((const void *)status, mpi.byte, &bytes) == 0 && bytes > 0 ? bytes : 0;
}

/* Both sides must state the same total, so the status has nothing to add. */
void partitioned(struct call *call, enum gv_role role, word tag, word partitions, word count, word type) {
    int64_t bytes = call->rank == mpi.proc_null ? 0 : (int32_t)partitions * type_bytes(call, (int64_t)count, type);
    record(call, &(struct operation){role, call->comm_id, call->peer, as_tag(tag), bytes}, 1, STATUS_UNUSED);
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
