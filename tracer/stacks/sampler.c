/* The sampler's thread, and when it looks at which of the program's. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "core/clock.h"
#include "core/fork.h"
#include "core/futex.h"
#include "core/record.h"
#include "core/settings.h"
#include "core/state.h"
#include "evidence/proc.h"
#include "stacks/hooks.h"
#include "stacks/looks.h"

#ifndef GV_STACK_SPEEDUP
#define GV_STACK_SPEEDUP 1 /* scripts/benchmarks/stack_stress.py builds a sampler that is far too eager */
#endif
#define PERIOD_NS (20300000 / GV_STACK_SPEEDUP) /* no round number, which a program's own timer might have too */
#define LISTING_TICKS 16
#define OTHERS_PER_TICK 2 /* besides the main thread. More threads take turns, which bounds the trace's growth. */
#define BUSY_TICKS 2      /* from one look at such a thread to the next, at least */
#define IDLE_TICKS 8
/* Ticks are skipped to keep their cost below this share of one core's time, or of all that the program uses. */
#define COST_SHARE 0.004
/* Besides the sampler's own time, a tick costs the interrupt that wakes it and the one that takes the snapshot. In a virtual
 * machine that is as much again. It counts fully only after a while, since a short run needs every sample. */
#define INTERRUPTS 2
#define LONGEST_INTERRUPT_NS 100000 /* a later wake has waited for the core */
#define SHORT_RUN_NS 30e9
#define LEAST_SHARE (GV_STACK_SPEEDUP > 1 ? 1 : 0.2) /* of the ticks */
#define COSTING_TICKS 4
#define MEMORY_TICKS 128
#define GOLDEN_RATIO 0x9e3779b97f4a7c15 /* its fraction, times 2^64 */
#define THREAD_NAME GV_OWN_THREAD_PREFIX "stacks"
#define SLICE_NS 100000
#define STOP_TIMEOUT_S 2

static bool unwanted;
static _Atomic bool runs;
static _Atomic uint32_t stop_asked;
static pthread_t thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held while the sampler may hold the loader's */
GV_HELD_AT_FORK(lock);

void __lsan_disable(void) __attribute__((weak)), __lsan_enable(void) __attribute__((weak));

GV_AFTER_FORK { runs = stop_asked = 0; }

/* At load, before the program can change its environment. */
__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv(GV_ENV_STACKS);
    unwanted = setting && !strcmp(setting, "OFF");
}

/* From Linux 6.12, a thread with a short time slice gets the core as soon as it wakes. Otherwise it would tend to get it
 * when the program blocks or yields, and see too much of those places. */
static void ask_for_short_slices(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0), .runtime_ns = SLICE_NS};
    if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

struct pace {
    double share;                /* of the ticks that are taken */
    double own_ns, interrupt_ns; /* the costs of such a tick */
    double used_ns;              /* by the program, from any tick to the next */
    int64_t start_ns, clock_ns, tick;
};

/* Ticks fall at the same time of day on all ranks, so that a job does not wait for each rank's sampler in turn. Multiples
 * of the golden ratio spread evenly, and those that one share takes are among those of any larger one. */
static void sleep_until_tick(struct pace *pace) {
    int64_t unix_ns = gv_clock_ns(CLOCK_REALTIME), offset_ns = unix_ns - gv_clock_ns(CLOCK_MONOTONIC), tick = unix_ns / PERIOD_NS + 1;
    while (tick == pace->tick || (uint64_t)tick * GOLDEN_RATIO * 0x1p-64 > pace->share) tick++;
    int64_t due_ns = tick * PERIOD_NS + (gv_hash(0, tick) >> 32) % (PERIOD_NS / 2) - offset_ns;
    int64_t late_ns;
    while ((late_ns = gv_clock_ns(CLOCK_MONOTONIC) - due_ns) < 0 && !stop_asked) gv_futex_wait(&stop_asked, 0, due_ns);
    if (late_ns >= 0 && late_ns < LONGEST_INTERRUPT_NS) pace->interrupt_ns += (late_ns - pace->interrupt_ns) / MEMORY_TICKS;
    pace->tick = tick;
}

static void choose_share(struct pace *pace) {
    int64_t before_ns = pace->clock_ns;
    pace->clock_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    /* A rare costly round, such as one that meets many new functions, must not thin out the next ones for long. */
    double allowed_ns = COST_SHARE * gv_most(pace->used_ns, PERIOD_NS);
    double own_ns = gv_least((pace->clock_ns - before_ns) / COSTING_TICKS, allowed_ns / LEAST_SHARE);
    pace->own_ns += (own_ns - pace->own_ns) * COSTING_TICKS / MEMORY_TICKS;
    double age = gv_least(gv_clock_ns(CLOCK_MONOTONIC) - pace->start_ns, SHORT_RUN_NS) / SHORT_RUN_NS;
    double cost_ns = pace->own_ns + age * INTERRUPTS * pace->interrupt_ns;
    pace->share = cost_ns <= allowed_ns ? 1 : allowed_ns > LEAST_SHARE * cost_ns ? allowed_ns / cost_ns : LEAST_SHARE;
}

/* Returns the CPU time that the threads have used. */
static int64_t look_at_those_due(struct gv_targets *targets, int64_t round) {
    int64_t active = 0, used_ns = 0;
    for (size_t i = 0; i < targets->count; i++) active += targets->all[i].active && targets->all[i].whose != GV_WHOSE_MAIN;
    int64_t turn = gv_most((active + OTHERS_PER_TICK - 1) / OTHERS_PER_TICK, BUSY_TICKS);
    int64_t idle_turn = gv_most(gv_most(turn, IDLE_TICKS), targets->count / IDLE_TICKS);
    for (size_t i = 0; i < targets->count; i++) {
        struct gv_target *target = &targets->all[i];
        gv_develop(target);
        if (target->listed && !target->ours && (target->whose == GV_WHOSE_MAIN || round >= target->due_tick)) {
            used_ns += gv_look_at(target, gv_clock_ns(CLOCK_MONOTONIC));
            target->active &= !target->ours;
            target->due_tick = round + (target->active ? turn : idle_turn);
        }
        if (target->listed) continue;
        gv_release_sample(target);
        gv_remove_target(targets, target);
        i--;
    }
    return used_ns;
}

static void sample_until_stopped(struct gv_targets *targets) {
    struct pace pace = {.share = 1, .start_ns = gv_clock_ns(CLOCK_MONOTONIC)};
    for (int64_t round = 0; !stop_asked && gv_tracing(); round++, sleep_until_tick(&pace)) {
        pthread_mutex_lock(&lock);
        if (round % LISTING_TICKS == 0 || round == 1 || round == 4) gv_update_targets(targets, gv_clock_ns(CLOCK_MONOTONIC));
        if (round) pace.used_ns += (look_at_those_due(targets, round) * pace.share - pace.used_ns) / MEMORY_TICKS;
        pthread_mutex_unlock(&lock);
        if (round % COSTING_TICKS == 0) choose_share(&pace);
    }
}

static void sample(void *unused) {
    (void)unused;
    struct gv_targets targets = {0};
    if (__lsan_disable) __lsan_disable();
    pthread_setname_np(pthread_self(), THREAD_NAME);
    ask_for_short_slices();
    prctl(PR_SET_TIMERSLACK, 1);
    sample_until_stopped(&targets);
    while (targets.count) gv_remove_target(&targets, targets.all);
    free(targets.all);
    if (__lsan_enable) __lsan_enable();
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), THREAD_NAME);
    gv_run_aside(sample, NULL);
    return unused;
}

static void create_thread(void *error) { *(int *)error = pthread_create(&thread, NULL, run, NULL); }

void gv_sampler_start(void) {
    if (unwanted || runs) return;
    stop_asked = 0;
    int error;
    gv_run_in_program_table(create_thread, &error); /* from there, its warnings reach standard error */
    runs = !error;
    if (error) gv_warn("stacks are not sampled: cannot start a thread for that: %s. Check ulimit -u and -v.", strerror(error));
}

void gv_sampler_stop(bool wait) {
    if (!runs) return;
    stop_asked = 1;
    gv_futex_wake(&stop_asked);
    struct timespec deadline = {gv_clock_ns(CLOCK_REALTIME) / 1000000000 + STOP_TIMEOUT_S, 0};
    runs = wait ? pthread_timedjoin_np(thread, NULL, &deadline) : pthread_detach(thread);
}

bool gv_sampler_runs(void) { return runs; }
