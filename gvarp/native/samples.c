/* Corrects the scheduler's samples for the time that it takes to make one. */
#include "common.h"

static inline int64_t time_of(const struct samples *samples, const struct calls *calls, int64_t row)
{
    return (samples->at_return[row] ? calls->exit_ns : calls->enter_ns)[samples->call[row]];
}

static inline bool of_one_thread(const struct calls *calls, int64_t one, int64_t other)
{
    return calls->rank[one] == calls->rank[other] && calls->thread[one] == calls->thread[other];
}

/* What goes from one sample to its neighbour. */
struct move {
    int64_t from, to, span_ns, queue_ns, sleeps;
};

static void carry_out(const struct samples *samples, struct move move)
{
    samples->span_ns[move.from] -= move.span_ns, samples->span_ns[move.to] += move.span_ns;
    samples->queue_ns[move.from] -= move.queue_ns, samples->queue_ns[move.to] += move.queue_ns;
    samples->sleeps[move.from] -= move.sleeps, samples->sleeps[move.to] += move.sleeps;
}

/* Moves each absence from the core to the sample whose gap or call holds it.
 *
 * A sample's system calls are where the kernel likes to preempt or stop a thread. That falls between the sample and
 * the time of its boundary, so the span and the absence in it belong to the neighbouring sample. */
void gv_settle_samples(const struct samples *samples, const struct calls *calls)
{
    struct move waiting = {0}; /* so that the next sample is judged as it was recorded */
    for (int64_t i = 1; i + 1 < samples->rows; i++) {
        const int64_t away_ns = most(samples->span_ns[i] - samples->cpu_ns[i], samples->queue_ns[i]);
        if (away_ns <= GV_PREEMPTION_NS || !of_one_thread(calls, samples->call[i - 1], samples->call[i]) ||
            !of_one_thread(calls, samples->call[i], samples->call[i + 1]))
            continue;
        const int64_t time_ns = time_of(samples, calls, i);
        const int64_t moved_ns = least(samples->span_ns[i] - (time_ns - time_of(samples, calls, i - 1)), away_ns);
        if (moved_ns <= GV_PREEMPTION_NS)
            continue;
        const bool later = time_of(samples, calls, i + 1) - time_ns - samples->span_ns[i + 1] > moved_ns / 2;
        const int64_t queue_ns = most(samples->queue_ns[i], 0), queued_ns = least(queue_ns, moved_ns);
        const int64_t rest_ns = moved_ns - queued_ns;
        const bool slept = samples->sleeps[i] > 0 && 2 * rest_ns > away_ns - queue_ns && rest_ns > GV_PREEMPTION_NS;
        carry_out(samples, waiting);
        waiting = (struct move){i, later ? i + 1 : i - 1, moved_ns, queued_ns, slept};
    }
    if (samples->rows)
        carry_out(samples, waiting);
}

/* Splits each sample's time off the CPU. What is neither queued nor asleep, the hypervisor took. */
void gv_split_off_cpu(const struct samples *samples, int64_t *restrict asleep_ns, int64_t *restrict preempted_ns)
{
    const struct samples given = *samples;
    for (int64_t i = 0; i < given.rows; i++) {
        const int64_t queue_ns = most(given.queue_ns[i], 0);
        const int64_t rest_ns = most(given.span_ns[i] - given.cpu_ns[i] - queue_ns, 0);
        asleep_ns[i] = given.sleeps[i] > 0 ? rest_ns : 0;
        preempted_ns[i] = queue_ns + rest_ns - asleep_ns[i];
    }
}
