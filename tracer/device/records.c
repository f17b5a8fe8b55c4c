/* From a finished operation and its launch to rows of the device table. */
#include <stdio.h>

#include "core/nodes.h"
#include "core/start.h"
#include "core/state.h"
#include "core/writer.h"
#include "device/operations.h"
#include "device/rest.h"
#include "device/rows.h"

static uint32_t copy_node(enum gv_direction direction, enum gv_memory memory) {
    static const char *const directions[] = {"copy", "HtoD", "DtoH", "DtoD", "HtoH", "PtoP"};
    static const char *const memories[] = {"", " pageable", " pinned", " managed"};
    static _Atomic uint32_t nodes[GV_LENGTH(directions)][GV_LENGTH(memories)];
    if (nodes[direction][memory]) return nodes[direction][memory];
    char name[32];
    snprintf(name, sizeof name, "%s%s", directions[direction], memories[memory]);
    return gv_device_node(&nodes[direction][memory], GV_KIND_COPY, name, NULL);
}

static void describe_kernel(struct gv_device *row, const struct gv_device_record *record, const struct gv_launch *launch) {
    struct gv_kernel *kernel = record->kernel ? record->kernel : launch->kernel ? launch->kernel : gv_kernel_named(NULL);
    /* A kernel may launch others, which have its correlation id and parameters of their own. */
    bool has_parameters = launch->has_parameters && kernel == launch->kernel;
    row->node = gv_kernel_node(kernel, has_parameters, kernel->communicates || launch->owner == GV_OWNER_NCCL);
    row->parameters = has_parameters ? launch->parameters : 0;
    for (int axis = 0; axis < 3; axis++) {
        row->grid[axis] = record->grid[0] ? record->grid[axis] : launch->grid[axis];
        row->block[axis] = record->block[0] ? record->block[axis] : launch->block[axis];
    }
}

static void add_operations(struct gv_device row, const struct gv_launch *launch) {
    struct gv_comm_operation operation;
    for (uint64_t next = launch->first_operation; next && gv_finish_operation(&next, launch->enter, &operation);) {
        row.role = operation.role;
        row.comm = operation.comm;
        row.peer = operation.peer;
        row.bytes = operation.bytes;
        row.ordinal = operation.ordinal;
        gv_add_device_row(&row);
        row.grouped = 1;
    }
    if (!row.grouped) gv_add_device_row(&row);
}

void gv_device_submit(const struct gv_device_record *record) {
    static _Atomic uint32_t memset_node;
    if (!gv_tracing()) return;
    struct gv_launch launch;
    if (!gv_claim_launch(record->correlation, &launch)) launch = (struct gv_launch){0};
    bool is_kernel = record->kind == GV_KIND_KERNEL;
    /* Some MPI libraries hand their collectives to NCCL, whose kernels outlast the call. */
    if (launch.owner == GV_OWNER_MPI && !(is_kernel && record->kernel && record->kernel->communicates)) return;
    if (launch.owner == GV_OWNER_NCCL && !is_kernel) return;
    GV_PROTECT_CALLER;
    if (!gv_start_recording() || !gv_writer_start()) return;
    /* An operation that a window's end cuts off is not lost. */
    if (record->start_ns <= 0 || !record->end_ns) return gv_device_unfinished(!gv_device_rests());
    if (record->end_ns < record->start_ns) return gv_device_lost(1);
    struct gv_device row = {
        .start_ns = record->start_ns, .duration_ns = record->end_ns - record->start_ns, .device = record->device,
        .stream = record->stream, .correlation = record->correlation, .launch_node = launch.node,
        .launch_enter_ns = launch.enter, .launch_exit_ns = launch.exit, .stream_state = launch.stream_state, .ordinal = -1};
    if (is_kernel) {
        describe_kernel(&row, record, &launch);
        return add_operations(row, &launch);
    }
    row.bytes = record->bytes ? record->bytes : launch.bytes;
    row.node = record->kind == GV_KIND_COPY ? copy_node(record->direction, record->memory)
                                            : gv_device_node(&memset_node, GV_KIND_MEMSET, "memset", NULL);
    gv_add_device_row(&row);
}
