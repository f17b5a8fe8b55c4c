/* Which communicator a handle is. Its key is derived alike on all members, without a message. */
#pragma once
#include "nccl/abi.h"
#include "core/base.h"

struct nccl_comm {
    int32_t id; /* in the trace; 0 if we did not see it made */
    int32_t size, place;
};

/* For a handle that the program is about to use; `site` is that call's. */
struct nccl_comm nccl_comm_of(void *handle, void *site);

/* In each of these, NCCL has accepted the call and writes the new handle to `result`, now or later. */
void nccl_comm_joined(void **result, const struct gv_nccl_id *id, int size, int place);
void nccl_comms_made_here(void **results, int size);
void nccl_comm_split(void **result, void *parent, int color);
void nccl_comm_shrunk(void **result, void *parent, const int *excluded, int count);

/* For a communicator that the plugin is told of, by NCCL's own `hash`. Returns its key. */
uint64_t nccl_comm_reported(uint64_t hash, int size, int place, bool may_be_job);
/* Returns its id in the trace. */
int32_t nccl_define_comm(uint64_t key, int size, int place);

/* Picks up the handles that NCCL has written since. */
void nccl_comms_collect(void);
/* Before the handle is freed, as NCCL may then reuse it at once. */
void nccl_comm_forget(void *handle);
