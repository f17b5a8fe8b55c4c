#include "python/loop.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/activities.h"
#include "core/calls.h"
#include "python/hooks.h"
#include "python/origins.h"
#include "python/stacks.h"

static __thread struct {
    int64_t step_start, loader_start; /* ticks; 0 if none has begun */
    int64_t paused;                   /* ticks of Python's own pauses since the loader began */
    bool shows_passes;                /* forward or backward */
    bool pass_ran;                    /* since the last optimizer */
    bool trains, has_gradients;       /* a backward pass has run: ever, and since the last optimizer */
    uint32_t leader, challenger;      /* sites of optimizers */
    uintptr_t first_layer;
    int64_t elements;                 /* since the last step */
    int64_t exit_at_step, exit_at_batch; /* when the last traced call had returned, to tell whether one came since */
} loop __attribute__((tls_model("initial-exec")));

void py_optimizer_begins(void) {
    if (!gv_free_thread()) return;
    gv_python_start();
    py_catch_up();
    if (!loop.step_start) loop.step_start = gv_ticks();
}

/* With several optimizers, the first one counts the steps, until another comes twice without it. */
static bool ends_step(uint32_t site) {
    if (loop.shows_passes && !loop.pass_ran) return false;
    bool leads = !loop.leader || site == loop.leader || site == loop.challenger;
    if (leads) loop.leader = site, loop.challenger = 0;
    else if (!loop.challenger) loop.challenger = site;
    return leads;
}

void py_record_step(struct gv_thread *thread, const struct gv_function *call, uint32_t site, int64_t start, int64_t end) {
    gv_record_activity(GV_ACTIVITY_STEP, start, end, NULL, loop.elements, site);
    /* Without any call, a thread would have neither segments nor samples. */
    if (thread->exit == loop.exit_at_step && gv_enter(call, NULL, 0, GV_PEER_NONE)) {
        gv_returned(thread);
        gv_leave(thread);
    }
    loop.exit_at_step = thread->exit;
    loop.elements = 0, loop.first_layer = 0;
    py_batch_done(thread);
}

/* Returns whether it was a step's end. */
static bool end_step(struct gv_thread *thread) {
    static const struct gv_function step = {"step", GV_KIND_WAIT, NULL}, call = {"optimizer_step", GV_KIND_REGION, NULL};
    uint32_t site = py_activity_node(thread, &step);
    if (!ends_step(site)) return false;
    int64_t start = loop.step_start;
    py_record_step(thread, &call, site, start, loop.step_start = gv_ticks());
    return true;
}

void py_optimizer_ends(void) {
    struct gv_thread *thread = py_recording_thread();
    if (!thread || !loop.step_start) return;
    end_step(thread);
    loop.pass_ran = loop.has_gradients = false;
    py_batch_done(thread);
}

/* torch.compile takes the mark off an optimizer's step, but it leaves zero_grad alone. */
void py_gradients_cleared(void) {
    if (!loop.has_gradients) return;
    py_optimizer_begins();
    struct gv_thread *thread = py_recording_thread();
    if (thread && end_step(thread)) loop.pass_ran = loop.has_gradients = false;
}

void py_backward_begins(void) {
    py_forward_begins();
    loop.trains = loop.has_gradients = true;
}

bool py_trains(void) { return loop.trains; }

void py_loader_begins(void) {
    /* A thread that only fetches ahead keeps nobody waiting. */
    if (!gv_self && (syscall(SYS_gettid) != getpid() || gv_state != GV_RECORDING)) return;
    if (!gv_free_thread()) return;
    loop.loader_start = gv_ticks(), loop.paused = 0;
    if (!loop.step_start) loop.step_start = loop.loader_start;
}

void py_loader_ends(void) {
    static const struct gv_function function = {"data_loader", GV_KIND_WAIT, NULL};
    struct gv_thread *thread = py_recording_thread();
    int64_t start = loop.loader_start, end = gv_ticks();
    loop.loader_start = 0;
    if (!thread || !start) return;
    struct gv_activity_record record = {.actor = gv_this_actor(), .kind = GV_ACTIVITY_DATA_LOADER, .start = start, .end = end,
                                        .node = py_activity_node(thread, &function), .busy = end - start - loop.paused, .calls = 1};
    gv_queue_activity(record, PY_LOADER_LABEL);
}

void py_paused(int64_t ticks) { loop.paused += ticks; }

void py_forward_begins(void) {
    if (loop.loader_start) return;
    loop.shows_passes = loop.pass_ran = true;
    if (!loop.step_start && gv_self) loop.step_start = gv_ticks();
}

bool py_is_first_layer(uintptr_t layer) {
    if (loop.loader_start) return false; /* a transform of the data, such as a blur */
    if (!loop.first_layer) loop.first_layer = layer;
    return layer == loop.first_layer;
}

void py_batch_enters(int64_t elements, bool on_host) {
    py_forward_begins();
    loop.elements += elements;
    /* On a device, the host's time does not grow with the batch. And a program that has regions states its own work. */
    struct gv_thread *thread = on_host ? py_recording_thread() : NULL;
    if (!thread || thread->region_depth) return;
    thread->work = elements + (thread->exit == loop.exit_at_batch ? thread->work : 0);
    loop.exit_at_batch = thread->exit;
}

void py_batch_done(struct gv_thread *thread) {
    if (!thread->region_depth) thread->work = 0;
}

bool py_in_data_loader(void) { return loop.loader_start; }

bool py_runs_loader(void) { return py_called_by(PY_LOADER); }
