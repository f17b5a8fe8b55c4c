/* The program's live requests. The caller holds the tables' lock. */
#pragma once
#include "call.h"

#pragma GCC visibility push(hidden)

/* Whether the status at its end describes the request's last operation, a receive. */
enum status_use { STATUS_UNUSED, STATUS_USED };

struct request {
    word handle, address; /* where MPI stored the handle */
    const struct gv_thread *thread;
    struct request *older, *newer; /* a ring of those with the same handle */
    uint32_t sharers;              /* in the oldest: how many are in the ring */
    uint8_t count, status_use;
    bool persistent, active, cancelling, listed_by_address;
    struct comm *comm;              /* held while a wildcard source needs it, else NULL */
    struct operation operations[2]; /* MPI_Isendrecv has two */
    struct gv_request posted[2];
};

extern struct handles oldest_by_handle;
extern struct request *spare_requests; /* linked by `newer` */

/* The new request has its place in the tables; the caller fills in the rest. NULL if memory ran out. */
struct request *request_add_any(word handle, word address, const struct gv_thread *thread);
struct request *request_find(word handle, word address, const struct gv_thread *thread);
/* Returns the communicator that the caller must release, once it has unlocked the tables, or NULL. */
struct comm *request_remove(struct request *request);
void request_rename(struct request *request, word handle);

GV_INLINE void request_recycle(struct request *request) {
    request->newer = spare_requests;
    spare_requests = request;
}

/* request_add_any, with a short way for a handle that no other request has. */
GV_INLINE struct request *request_add(word handle, word address, const struct gv_thread *thread) {
    struct request *request = spare_requests;
    struct handles *table = &oldest_by_handle;
    struct slot *slot = request && table->count * SLOTS_PER_KEY < table->mask ? handles_slot(table, handle) : NULL;
    if (GV_UNLIKELY(!slot || slot->value)) return request_add_any(handle, address, thread);
    spare_requests = request->newer;
    *slot = (struct slot){handle, request};
    table->count++;
    request->handle = handle;
    request->address = address;
    request->thread = thread;
    request->older = request->newer = request;
    request->sharers = 1;
    request->listed_by_address = false;
    return request;
}

/* Whether the request has never shared its handle, so that freeing its slot removes it. */
GV_INLINE bool request_is_alone(const struct request *request) { return !request->listed_by_address && request->newer == request; }

GV_INLINE void request_post(struct request *request, struct gv_thread *thread, const struct operation *operations, int count) {
    for (int i = 0; i < count; i++) {
        const struct operation *operation = &operations[i];
        enum gv_role role = operation->role + (GV_ROLE_POST_SEND - GV_ROLE_SEND);
        request->posted[i] = gv_operation(thread, role, operation->comm, operation->peer, operation->tag, operation->bytes);
    }
    request->active = true;
    request->cancelling = false;
}

#pragma GCC visibility pop
