/* One traced call, and the words in which the table (calls.c) describes it.
 *
 * What runs before the real call never calls MPI and allows for invalid arguments. What runs after
 * it runs only if it succeeded, and reads only the arguments that MPI itself has read. */
#pragma once
#include "comms.h"

#pragma GCC visibility push(hidden)

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define NO_RANK INT32_MIN
#define SCRATCH_WORDS 160 /* the handles and statuses of 32 requests; more go to the heap */

/* A step that many wrappers share. It is a function, which keeps several hundred of them small, except in frequent.c.
 * There a call's struct stays in registers, provided that its address is given to nothing but steps and inline functions. */
#ifndef STEP
#define STEP static __attribute__((noinline, unused))
#endif

enum form { FORM_BLOCKING, FORM_IMMEDIATE, FORM_PERSISTENT };

struct call {
    struct gv_thread *thread;
    struct comm *comm; /* held; never NULL once a call on an object has succeeded */
    word handle;       /* of that object */
    word request;      /* the address of the program's request, or of its array of them */
    word status;       /* the program's statuses, or ours where it ignores them */
    word watched;      /* a copy of the requests as they were before the call, or 0 */
    void *heap;
    int *errno_address, saved_errno;
    int64_t items, item_bytes; /* of the buffer, where `sized` */
    uint64_t types_freed; /* when the call began */
    int32_t count;        /* of `watched` */
    int32_t comm_id, rank, peer;
    uint8_t form;
    bool large;      /* counts are MPI_Count */
    bool unresolved; /* the object is not in our tables */
    bool sized, adoptable, flush, found_nothing, status_per_request;
    word *scratch; /* of SCRATCH_WORDS */
};

struct operation {
    enum gv_role role; /* one of the four blocking ones */
    int32_t comm, peer, tag;
    int64_t bytes;
};

/* The object that a call is on, and its peer or root there. */

GV_INLINE void on_object(struct call *call, enum object_kind kind, word handle, word rank) {
    struct comm *world = __atomic_load_n(&world_comm, __ATOMIC_ACQUIRE);
    struct comm *comm = kind == OBJECT_COMM && handle == mpi.comm_world ? world : comm_find(kind, handle);
    call->comm = comm;
    call->handle = handle;
    call->rank = (int32_t)rank;
    if (comm) {
        call->comm_id = comm->id;
        call->peer = comm_peer(comm, (int32_t)rank);
    } else {
        call->unresolved = true;
        call->adoptable = kind == OBJECT_COMM;
    }
}

STEP void on_comm(struct call *call, word comm, word rank) { on_object(call, OBJECT_COMM, as_handle(comm), rank); }

void on_window(struct call *call, word window, word rank);
void on_file(struct call *call, word file);
/* For a call that frees the object whose handle is at `address`. */
void on_freed(struct call *call, enum object_kind kind, word address);
/* The object of a call that succeeded on a handle which is not in our tables. It is to be released. */
struct comm *resolve_object(word handle, bool adoptable);

/* Returns the status to pass on: ours, if the program ignores its own. */
GV_INLINE word keep_status(struct call *call, word status) {
    return call->status = status == mpi.status_ignore ? (word)call->scratch : status;
}

/* transfers.c: each records an operation, in the call's form. transfers.h has the common ones, and so on below. */
void partitioned(struct call *call, enum gv_role role, word tag, word partitions, word count, word type);
void accessed(struct call *call, word count, word type);
void matched(struct call *call, word message);
void on_message(struct call *call, word message);
void received_message(struct call *call);

/* payload.c: bytes. `counts` and `types` are arrays. */
extern uint64_t types_freed;
void type_freed(word address);
int64_t own_block(const struct call *call, word buffer, word count, word type, word root_count, word root_type);
int64_t own_block_v(const struct call *call, word buffer, word count, word type, word root_counts, word root_type);
int64_t own_share(const struct call *call, word counts, word type);
int64_t to_all(const struct call *call, word count, word type);
int64_t to_all_v(const struct call *call, word counts, word type);
int64_t to_all_w(const struct call *call, word counts, word types);
int64_t to_neighbours_once(const struct call *call, word count, word type);
int64_t to_neighbours(const struct call *call, word count, word type);
int64_t to_neighbours_v(const struct call *call, word counts, word type);
int64_t to_neighbours_w(const struct call *call, word counts, word types);

/* waits.c */
void watch_requests(struct call *call, word count, word requests);
void completed_despite_error(struct gv_thread *thread, word requests, word watched, int32_t count, word statuses);
void started(struct call *call);
void request_freed(struct call *call);
void request_cancelled(struct call *call);

/* setup.c. Handles are given by their address. */
void initialized(void);
void on_finalize(struct call *call);
void finalized(struct call *call);
void session_opened(word session);
void on_session_end(struct call *call, word session);
void copied(struct call *call, enum object_kind kind, word handle);
void derived(struct call *call, word comm);
void joined(struct call *call, word comm);
void spawned(struct call *call, word comm);
void formed(struct call *call, word comm, uint64_t tag);
uint64_t text_tag(word text);
void object_freed(struct call *call, enum object_kind kind);
void freed_untraced(enum object_kind kind, word address);
void warn_of_unknown_abi(void);

#pragma GCC visibility pop
