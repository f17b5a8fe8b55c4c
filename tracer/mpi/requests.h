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

/* The new request has its place in the tables; the caller fills in the rest. NULL if memory ran out. */
struct request *request_add(word handle, word address, const struct gv_thread *thread);
struct request *request_find(word handle, word address, const struct gv_thread *thread);
/* Returns the communicator that the caller must release, once it has unlocked the tables, or NULL. */
struct comm *request_remove(struct request *request);
void request_rename(struct request *request, word handle);
void request_post(struct request *request, struct gv_thread *thread);

#pragma GCC visibility pop
