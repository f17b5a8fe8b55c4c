#include "files/waits.h"

#include <string.h>

#include "core/thread.h"
#include "files/names.h"
#include "python/loop.h"
#include "python/stacks.h"

#define MAX_LIBRARY_FRAMES 32 /* from the program's print statement down to the system call */

bool gv_is_channel(const char *name) {
    return !strcmp(name, GV_PIPE_NAME) || !strcmp(name, GV_SOCKET_NAME) || !strcmp(name, GV_TERMINAL_NAME);
}

/* Defining a site takes locks and memory, which a signal handler must not. It may also have a small stack. */
static uint32_t find_site(struct gv_thread *thread, bool *in_loader) {
    static const struct gv_function function = {"blocked", GV_KIND_WAIT, NULL};
    if ((uintptr_t)__builtin_frame_address(0) - thread->stack_low >= thread->stack_bytes) return 0;
    void *frames[MAX_LIBRARY_FRAMES];
    int count = gv_unwind_unless_in_handler(frames, GV_LENGTH(frames));
    if (!count) return 0;
    thread->inside = true;
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t node = gv_node_above_libraries(&function, thread->region, frames, count);
    if (gv_python_found) node = gv_python_node(&thread->sites, &function, node), *in_loader = py_runs_loader();
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
    return node;
}

void gv_record_channel_wait(struct gv_activity_record record, const char *name) {
    /* Libraries have threads that do nothing but wait on a socket. */
    struct gv_thread *thread = py_recording_thread();
    if (!thread || py_in_data_loader()) return;
    GV_PROTECT_CALLER;
    bool in_loader = false, full = record.kind == GV_ACTIVITY_FILE_WRITE && !strcmp(name, GV_PIPE_NAME);
    /* A sum of quick calls is recorded from a later call, which may have another site. */
    if (record.busy == record.end - record.start) record.node = find_site(thread, &in_loader);
    record.kind = in_loader ? GV_ACTIVITY_DATA_LOADER : GV_ACTIVITY_BLOCKED;
    gv_queue_activity(record, in_loader ? PY_LOADER_LABEL : full ? "full pipe" : name);
}
