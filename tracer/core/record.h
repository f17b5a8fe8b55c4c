/* What an event source (MPI, regions, CUDA, ...) asks of the core. Nothing here blocks, fails or
 * changes errno. With calls.h, a traced call reads:
 *
 *     struct gv_thread *thread = gv_enter(&function, __builtin_return_address(0), comm, peer);
 *     if (!thread) return real(...);
 *     result = real(...);
 *     gv_returned(thread);
 *     gv_operation(thread, GV_ROLE_SEND, comm, peer, tag, bytes);
 *     gv_leave(thread);
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format.h"

#define GV_EXPORT __attribute__((visibility("default")))

struct gv_thread;

/* Its address identifies it, so it must outlive the process's last call. */
struct gv_function {
    const char *name;
    enum gv_kind kind;
    const char *detail; /* or NULL */
};

/* Names a posted operation until its end. `recorded` is false if it was lost; see skipped.h. */
struct gv_request {
    int64_t number;
    uint32_t thread;
    bool recorded;
};

/* In place of gv_leave: the call was a poll that found nothing, and joins the run of those before it. */
void gv_leave_failed_poll(struct gv_thread *thread);

/* Returns the communicator's id. `members` are ranks of the job, or NULL if unknown. */
int32_t gv_define_comm(uint64_t key, const int32_t *members, int32_t size);
/* The same for one whose end is told. Its id may be a provisional one, which is good only for the host's operations. */
int32_t gv_add_mortal_comm(uint64_t key, const int32_t *members, int32_t size);
void gv_comm_freed(int32_t id);
/* For a communicator of which a process knows only its own `place`. The peers of its operations are places too. */
int32_t gv_define_placed_comm(uint64_t key, int32_t size, int32_t place);
/* Once MPI has told the rank, other sources are ignored. */
void gv_set_rank(int32_t rank, int32_t size, const char *source);
void gv_set_process_text(const char *key, const char *value);
/* Goes into the trace, and to stderr once for the whole job. */
void gv_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Writes out all that is recorded, before a call after which the process may be gone. */
void gv_flush(void);
