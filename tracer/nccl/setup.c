/* The calls that make and free communicators. Nothing is sent, and no configuration is read. */
#include "nccl/comms.h"
#include "nccl/plugin.h"
#include "nccl/wrapper.h"

#define SETUP(name, parameters, arguments, before, on_success)                      \
    GV_EXPORT int name parameters {                                                 \
        static const struct gv_function function = {#name, GV_KIND_SETUP, NULL};    \
        PASS_UNLESS_TRACED(name, arguments);                                        \
        nccl_setup_intercepted = true;                                              \
        before;                                                                     \
        struct gv_thread *thread = gv_enter(&function, site, 0, GV_PEER_NONE);      \
        int status = real arguments;                                                \
        if (thread) gv_returned(thread);                                            \
        if (nccl_accepted(status)) {                                                \
            on_success;                                                             \
        }                                                                           \
        if (thread) gv_leave(thread);                                               \
        return status;                                                              \
    }

SETUP(ncclCommInitRank, (void **result, int size, struct gv_nccl_id id, int place), (result, size, id, place), ,
      nccl_comm_joined(result, &id, size, place))
SETUP(ncclCommInitRankConfig, (void **result, int size, struct gv_nccl_id id, int place, void *config),
      (result, size, id, place, config), , nccl_comm_joined(result, &id, size, place))
SETUP(ncclCommInitRankScalable, (void **result, int size, int place, int id_count, struct gv_nccl_id *ids, void *config),
      (result, size, place, id_count, ids, config), , nccl_comm_joined(result, ids, size, place))
SETUP(ncclCommInitAll, (void **results, int size, const int *devices), (results, size, devices), ,
      nccl_comms_made_here(results, size))
SETUP(ncclCommSplit, (void *parent, int color, int order, void **result, void *config),
      (parent, color, order, result, config), , nccl_comm_split(result, parent, color))
SETUP(ncclCommShrink, (void *parent, int *excluded, int count, void **result, void *config, int flags),
      (parent, excluded, count, result, config, flags), , nccl_comm_shrunk(result, parent, excluded, count))
SETUP(ncclCommDestroy, (void *handle), (handle), nccl_comm_forget(handle), )
SETUP(ncclCommAbort, (void *handle), (handle), nccl_comm_forget(handle), )
