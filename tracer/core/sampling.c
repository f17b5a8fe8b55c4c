/* What a thread measures about itself at the edges of calls: the scheduler's view, and counters. */
#include <sched.h>

#include "core/alone.h"
#include "core/latency.h"
#include "core/reference.h"
#include "core/thread.h"
#include "evidence/threads.h"

/* A thread may book this much more waiting than the writer has seen, since the writer looks only now and then. */
#define MAX_WAIT_AHEAD_NS 200000000
/* The usual gap is a moving mean over this many. One gap counts as at most that many long ones, so that a
 * single preemption does not turn counting on for long. */
#define GAPS_REMEMBERED 16
#define SAMPLES_PER_CHAIN 16 /* a clock's rate changes slowly, and each value takes space */
/* Samples must be close to tell where a thread lost its core. Once thinned, one that has not for a while takes fewer. */
#define ABSENCE_NS 500000
#define SAMPLES_UNTIL_CALM 50
#define CALM_PERIODS 5

/* For a thread without the kernel's file. If it did not sleep, it waited for a core whenever it had none. Otherwise it
 * books the waits that the writer has read for it, and that no earlier sample holds. */
static int64_t infer_queue_ns(struct gv_thread *thread, const struct gv_usage *before, const struct gv_usage *now) {
    if (!gv_queue_time_known()) return -1;
    if (now->switches == before->switches) return 0;
    int64_t absent_ns = gv_most(now->wall_ns - before->wall_ns - (now->cpu_ns - before->cpu_ns), 0);
    int64_t seen_ns = GV_LOAD(thread->seen_queue_ns, relaxed);
    int64_t queue_ns = now->sleeps == before->sleeps ? absent_ns : gv_least(absent_ns, gv_most(seen_ns - thread->booked_queue_ns, 0));
    thread->booked_queue_ns = gv_least(thread->booked_queue_ns + queue_ns, seen_ns + MAX_WAIT_AHEAD_NS);
    return queue_ns;
}

void gv_sampling_start(struct gv_thread *thread) {
    gv_claim_descriptors(&thread->schedstat, &thread->counters);
    if (gv_counter_count) {
        if (!thread->counters.open) gv_counters_open(&thread->counters, false);
        if (!thread->counters.open)
            gv_warn("a thread has no counters. Threads other than the first need x86-64's rdpmc, and cannot count through PAPI.");
    }
    thread->booked_queue_ns = thread->seen_queue_ns;
    thread->usage = gv_read_usage(&thread->schedstat, &thread->usage);
    thread->sample_due = gv_ticks() + gv_process.sample_ticks;
}

void gv_sampling_stop(struct gv_thread *thread) {
    gv_descriptor_close(&thread->schedstat);
    if (gv_tracing()) gv_counters_close(&thread->counters); /* a forked child must not stop its parent's */
}

/* Reading a descriptor that is now the program's would take its data. */
static void check_counters(struct gv_thread *thread) {
    GV_PROTECT_CALLER;
    if (gv_counters_intact(&thread->counters)) return;
    gv_counters_close(&thread->counters);
    gv_counters_open(&thread->counters, false);
    thread->counting = false;
}

void gv_take_sample(struct gv_thread *thread, bool at_return) {
    GV_PROTECT_CALLER;
    thread->sample_due = gv_ticks() + gv_process.sample_ticks;
    if (at_return && thread->counters.open && gv_tracing()) check_counters(thread);
    if (thread->losing) return;
    /* The loops come before the system calls, after which the thread often loses its core. */
    int64_t reference = gv_least(gv_time_reference(), INT32_MAX), chain = 0, memory = 0;
    if (thread->sample_due >= thread->chain_due) {
        chain = gv_least(gv_time_chain(), UINT16_MAX);
        memory = gv_time_latency();
        thread->chain_due = thread->sample_due + SAMPLES_PER_CHAIN * gv_process.sample_ticks;
    }
    struct gv_usage before = thread->usage, now = thread->usage = gv_read_usage(&thread->schedstat, &thread->usage);
    int64_t queue_ns = now.queue_ns < 0 || before.queue_ns < 0 ? -1 : now.queue_ns - before.queue_ns;
    if (!thread->schedstat.open) queue_ns = infer_queue_ns(thread, &before, &now);
    bool was_absent = now.wall_ns - before.wall_ns - (now.cpu_ns - before.cpu_ns) > ABSENCE_NS;
    thread->calm_samples = was_absent ? 0 : thread->calm_samples + 1;
    if (thread->calm_samples > SAMPLES_UNTIL_CALM && gv_thinned()) thread->sample_due += (CALM_PERIODS - 1) * gv_process.sample_ticks;
    gv_put(thread, (struct gv_slot){GV_SLOT_SAMPLE, at_return, sched_getcpu(),
                                    {now.wall_ns - before.wall_ns, now.cpu_ns - before.cpu_ns, queue_ns}});
    gv_put(thread, (struct gv_slot){GV_SLOT_EVENTS, chain, reference,
                                    {now.sleeps - before.sleeps, now.minor_faults - before.minor_faults,
                                     gv_pack_faults(now.major_faults - before.major_faults, memory)}});
}

/* The next call is not known yet, so gaps are told apart by the call before them. */
void gv_count_gap_begin(struct gv_thread *thread, bool after_failed_poll) {
    thread->gap_kind = (2 * thread->node + after_failed_poll) % GV_GAP_MEMORY;
    int32_t usual = thread->usual_gap[thread->gap_kind];
    bool wanted = !usual || usual > gv_process.long_gap_ticks || (thread->counters.cheap && !after_failed_poll);
    thread->counting = wanted && gv_tracing() && gv_counters_read(&thread->counters, thread->counted);
}

static void remember_gap(struct gv_thread *thread, int64_t gap) {
    int32_t *usual = &thread->usual_gap[thread->gap_kind];
    int64_t long_gap = gv_process.long_gap_ticks, mean = *usual ? *usual : 2 * long_gap;
    gap = gap < 1 ? 1 : gap > GAPS_REMEMBERED * long_gap ? GAPS_REMEMBERED * long_gap : gap;
    *usual = mean + (gap - mean) / GAPS_REMEMBERED;
}

void gv_count_gap_end(struct gv_thread *thread) {
    if (!thread->exit) return; /* the thread's first call */
    int64_t now = gv_ticks(), gap = now - thread->exit, values[GV_MAX_COUNTERS];
    remember_gap(thread, gap);
    if (now >= thread->sample_due) check_counters(thread);
    bool inside_polls = thread->polls.count && gap <= gv_process.poll_gap_ticks;
    if (!thread->counting || thread->losing || inside_polls || !gv_counters_read(&thread->counters, values)) return;
    if (thread->polls.count) gv_close_polls(thread);
    for (int first = 0; first < gv_counter_count; first += 3) {
        struct gv_slot slot = {.type = GV_SLOT_COUNTERS, .detail = first};
        for (int i = first; i < first + 3 && i < gv_counter_count; i++) slot.values[i - first] = values[i] - thread->counted[i];
        gv_put(thread, slot);
    }
}
