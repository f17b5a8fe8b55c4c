#include "python/repeats.h"

#include "core/thread.h"
#include "python/loop.h"
#include "python/origins.h"
#include "python/stacks.h"

/* A site with this many calls is a loop, and not part of the set-up. */
#define ESTABLISHED_CALLS 3
#define MAX_PASSED_OVER 8

/* The calls from one site. Times are ticks. */
struct series {
    uint32_t site;
    int64_t calls, first_start, last_end;
};

static __thread struct {
    struct series leader, challenger;
    int passed_over;          /* calls from other sites since the challenger's last */
    int64_t generation_start; /* 0 outside `generate` */
} self __attribute__((tls_model("initial-exec")));

/* The first site counts the steps, until another one comes twice without it. Once it is a loop, the other must also go
 * on for longer than it has, so an evaluation between two epochs takes nothing over. */
static bool leads(uint32_t site, int64_t start, int64_t end) {
    struct series *leader = &self.leader, *challenger = &self.challenger, first_call = {site, 1, start, end};
    if (!leader->site) return *leader = first_call, false;
    if (site == leader->site) return *challenger = (struct series){0}, true;
    bool outlasted = leader->calls < ESTABLISHED_CALLS || end - leader->last_end > leader->last_end - leader->first_start;
    if (site == challenger->site && outlasted) return *leader = *challenger, *challenger = (struct series){0}, true;
    /* A site of the set-up must not hold the place for ever. */
    if (!challenger->site || site == challenger->site || ++self.passed_over > MAX_PASSED_OVER) *challenger = first_call, self.passed_over = 0;
    return false;
}

void py_repeatable_call_ends(int64_t start) {
    static const struct gv_function step = {"step", GV_KIND_WAIT, NULL}, call = {"step_end", GV_KIND_REGION, NULL};
    struct gv_thread *thread = py_trains() ? NULL : gv_free_thread();
    if (!thread) return;
    uint32_t site = py_activity_node(thread, &step);
    int64_t end = gv_ticks();
    if (!leads(site, start, end)) return;
    /* Only now is it known that the first call was a step. */
    struct series *leader = &self.leader;
    if (leader->calls++ == 1) py_record_step(thread, &call, site, leader->first_start, leader->last_end);
    py_record_step(thread, &call, site, leader->last_end, end);
    leader->last_end = end;
}

void py_tokens_enter(void) {
    if (self.generation_start || py_trains() || !gv_python_find() || !py_called_by(PY_GENERATES)) return;
    if (!gv_free_thread()) return;
    gv_python_start();
    self.generation_start = gv_ticks();
}

void py_autograd_switches(void) {
    if (!self.generation_start || py_called_by(PY_GENERATES)) return;
    int64_t start = self.generation_start;
    self.generation_start = 0;
    py_repeatable_call_ends(start);
}
