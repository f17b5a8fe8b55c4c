/* A running thread's Python stack is read at once, and its native one about 0.1 ms of its CPU time later. */
#include "stacks/looks.h"

#include <string.h>

#include "core/record.h"
#include "core/thread.h"
#include "stacks/queue.h"
#include "stacks/tree.h"

#define BUSY_PERCENT 97 /* of the time since the last look. Such a thread is taken to run, which saves asking /proc. */
#define IDLE_SHARE 25    /* a thread that runs for less than 1/25 of the time is looked at less often */
#define LONGEST_LOOK_NS 1000000000LL /* a longer gap is a stop of the whole process, and no time of this thread's */
#define BLOCKED_ROW_NS 4000000000LL  /* beside the main thread, those that stay blocked get one row for this long */

static struct gv_snapshot snapshot;

void gv_release_sample(struct gv_target *target) {
    struct gv_stack_samples *row = &target->row;
    if (row->stack && row->span_ns) gv_queue_sample(row);
    else if (!row->blocked) target->unbooked_ns += row->span_ns;
    row->span_ns = 0;
}

/* A forked worker has this process's libraries at the same addresses, except those that either has loaded since. */
static bool runs_our_code(const struct gv_target *target) {
    uint64_t ours[2], theirs[2];
    const char *code = (const char *)snapshot.pc;
    return target->whose != GV_WHOSE_WORKER ||
           (py_copy(0, ours, code, sizeof ours) && py_copy(target->tid, theirs, code, sizeof theirs) && !memcmp(ours, theirs, sizeof ours));
}

static void add_native_frames(struct gv_target *target) {
    struct gv_native_frame frames[GV_MAX_NATIVE_FRAMES];
    int count = runs_our_code(target) ? gv_unwind_snapshot(&snapshot, target->row.stack, frames) : 0;
    /* The kernel's time is not that of a call to MPI which the thread has entered only since. */
    int first = 0;
    for (int i = 0; snapshot.late && snapshot.prompt && !target->row.node && i < count; i++)
        if (frames[i].module && frames[i].module == gv_module_at(&snapshot)) first = i + 1;
    target->row.stack = gv_native_stack_id(target->row.stack, frames + first, count - first);
}

void gv_develop(struct gv_target *target) {
    if (!target->camera.armed || !gv_camera_take(&target->camera, &snapshot) || target->row.blocked || !target->row.span_ns) return;
    add_native_frames(target);
    gv_release_sample(target);
}

static bool has_camera(struct gv_target *target) {
    if (target->camera.ring || target->refused || target->process.shift) return target->camera.ring;
    int error = gv_camera_open(&target->camera, target->tid);
    target->refused = error;
    if (error == ENOMEM || error == EMFILE)
        gv_warn("the native stacks of some threads are not sampled: there are too many. Raise ulimit -l and -n, or kernel.perf_event_mlock_kb.");
    else if (error && error != ESRCH && target->whose != GV_WHOSE_WORKER)
        gv_warn("the stacks of running C, C++ and Fortran code are not sampled: the kernel refuses perf_event_open. Set "
                "kernel.perf_event_paranoid to 2 or allow that call in the container; --no-stacks ends this warning.");
    return !error;
}

/* The traced call that the thread is in, or 0. */
static uint32_t pending_node(int tid) {
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++)
        if (thread->attached && thread->tid == tid && GV_LOAD(thread->ring.pending.enter, acquire))
            return GV_LOAD(thread->ring.pending.node, acquire);
    return 0;
}

/* False if the thread has Python frames that could not be read. */
static bool begin_sample(struct gv_target *target, int64_t now_ns, bool blocked) {
    static struct py_frame frames[PY_MAX_FRAMES];
    target->row = (struct gv_stack_samples){.time_ns = now_ns, .tid = target->tid, .whose = target->whose, .blocked = blocked,
                                            .node = pending_node(target->tid)};
    int count = target->python.state ? py_read_stack(&target->process, &target->python, frames) : 0;
    if (count > 0) target->row.stack = gv_python_stack_id(&target->process, frames, count);
    if (count < 0 && target->whose == GV_WHOSE_WORKER && !py_find_process(target->tid, &target->process)) target->python.state = NULL;
    return count >= 0;
}

static void sample_running(struct gv_target *target, int64_t now_ns) {
    target->row.blocked = false;
    if (!target->unbooked_ns || !begin_sample(target, now_ns, false)) return;
    target->row.span_ns = target->unbooked_ns;
    target->unbooked_ns = 0;
    if (has_camera(target)) gv_camera_arm(&target->camera, target->row.stack);
    else gv_release_sample(target);
}

static void sample_blocked(struct gv_target *target, int64_t now_ns) {
    if (!begin_sample(target, now_ns, true)) return;
    /* It is of no interest where a pool's idle threads sleep, or a traced call whose line of Python is known. */
    bool matters = target->row.node ? !target->row.stack : target->whose == GV_WHOSE_MAIN;
    if (matters && gv_snapshot_of_sleeper(target->process.pid, target->tid, &snapshot)) add_native_frames(target);
}

int64_t gv_look_at(struct gv_target *target, int64_t now_ns) {
    struct gv_stack_samples *row = &target->row;
    int64_t clock_ns = gv_target_cpu_ns(target), used_ns = clock_ns - target->clock_ns, elapsed_ns = now_ns - target->looked_ns;
    if (clock_ns < 0 || used_ns < 0) return target->listed = false;
    target->clock_ns = clock_ns, target->looked_ns = now_ns, target->active = used_ns > elapsed_ns / IDLE_SHARE;
    if (used_ns || !row->blocked) {
        gv_release_sample(target);
        target->unbooked_ns += used_ns;
        if (100 * used_ns >= BUSY_PERCENT * elapsed_ns || gv_target_runnable(target)) {
            if (!target->ours) sample_running(target, now_ns);
            return used_ns;
        }
        if (target->ours) return 0;
        sample_blocked(target, now_ns);
    }
    row->time_ns = now_ns;
    row->span_ns += gv_least(elapsed_ns, LONGEST_LOOK_NS);
    if (target->whose == GV_WHOSE_MAIN || row->span_ns >= BLOCKED_ROW_NS) gv_release_sample(target);
    return used_ns;
}
