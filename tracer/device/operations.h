/* Communication operations, from the call that asks for one to the record of the kernel that carried it out. */
#pragma once
#include "core/text.h"
#include "device/launches.h"

/* What NCCL is doing on this thread. */
extern __thread struct gv_comm_scope {
    bool in_call;
    int32_t launching; /* the communicator that the plugin named, or 0 */
    uint32_t node;     /* of the last operation that a kernel of this thread took, with that call's entry */
    int64_t enter;
} gv_comm_scope __attribute__((tls_model("initial-exec")));

GV_INLINE bool gv_may_communicate(const struct gv_kernel *kernel) {
    return gv_comm_scope.in_call || gv_comm_scope.launching || (kernel && kernel->communicates);
}

/* Whether NCCL may be launching the kernels of a call that was made on another thread. */
bool gv_operations_in_progress(void);
/* Gives the launch the operations that it carries out, and their call. */
void gv_take_operations(struct gv_launch *launch, uintptr_t stream);
/* Marks the operation `*number` of a kernel as finished, and steps to the next or to 0. False if it is forgotten. */
bool gv_finish_operation(uint64_t *number, int64_t launch_enter, struct gv_comm_operation *operation);
/* No record will come any more, so nothing can be said to hang. */
void gv_forget_unfinished_operations(void);
/* The status's `issued` and `unfinished`. Only the writer may call it. */
void gv_describe_operations(struct gv_text *status);
