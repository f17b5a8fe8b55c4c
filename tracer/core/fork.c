#include "core/fork.h"

#include <string.h>
#include <unistd.h>

#include "core/definitions.h"
#include "core/record.h"
#include "core/thread.h"

#define LOCK_ATTEMPTS 2000
#define LOCK_PAUSE_US 200

extern const struct gv_fork_hook __start_gv_fork_hooks[] __attribute__((visibility("hidden")));
extern const struct gv_fork_hook __stop_gv_fork_hooks[] __attribute__((visibility("hidden")));

static __thread bool locked, refused;
static __thread pid_t parent;

static void unlock_before(const struct gv_fork_hook *end) {
    for (const struct gv_fork_hook *hook = __start_gv_fork_hooks; hook < end; hook++)
        if (hook->lock) pthread_mutex_unlock(hook->lock);
}

/* All or none, so that the order of the locks does not matter. */
static bool lock_all(void) {
    const struct gv_fork_hook *hook = __start_gv_fork_hooks;
    while (hook < __stop_gv_fork_hooks && (!hook->lock || !pthread_mutex_trylock(hook->lock))) hook++;
    if (hook < __stop_gv_fork_hooks) unlock_before(hook);
    return hook == __stop_gv_fork_hooks;
}

/* A fork inside a traced call is the library's own, as when MPI starts its daemon. That child is not recorded. */
static void before_fork(void) {
    GV_PROTECT_CALLER;
    locked = refused = false;
    if (!gv_tracing() || gv_thread_barred || (gv_self && gv_self->inside)) return;
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && !(locked = lock_all()); attempt++) usleep(LOCK_PAUSE_US);
    parent = getpid();
    refused = !locked || !gv_definitions_inheritable();
}

static void in_parent(void) {
    if (locked) unlock_before(__stop_gv_fork_hooks);
    if (refused)
        gv_warn("a forked child is not recorded until it calls exec: the tracer was busy, or holds too many definitions to "
                "pass on. In Python, use the start method \"spawn\".");
}

static void in_child(void) {
    GV_PROTECT_CALLER;
    if (locked) unlock_before(__stop_gv_fork_hooks);
    if (!locked || refused) return gv_stop_recording();
    struct gv_identity *identity = &gv_process.identity;
    identity->start_ns = gv_clock_ns(CLOCK_MONOTONIC);
    memmove(identity->forked_from + 1, identity->forked_from, (GV_MAX_ANCESTORS - 1) * sizeof *identity->forked_from);
    identity->forked_from[0] = parent;
    if (gv_state != GV_RECORDING) return;
    gv_state = GV_READY;
    for (const struct gv_fork_hook *hook = __start_gv_fork_hooks; hook < __stop_gv_fork_hooks; hook++)
        if (hook->reset) hook->reset();
}

void gv_follow_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }
