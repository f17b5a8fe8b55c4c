/* Where each sample's time off the core fell, and how much of that held its thread up. off_core.py explains. */
#include "common.h"

/* The row of a table of segments that belongs to the call, or -1. Most calls have one, so few rows can be it. */
static inline int64_t row_of_call(const int64_t *call_of, int64_t rows, int64_t calls, int64_t call)
{
    int64_t low = most(call - (calls - rows), 0), high = least(call, rows - 1);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (call_of[middle] < call)
            low = middle + 1;
        else
            high = middle;
    }
    return low == high && call_of[low] == call ? low : -1;
}

/* An absence is one stretch, so one that is longer than the span's earlier part is not there at all. */
static inline int64_t in_last(int64_t absent_ns, int64_t last_ns, int64_t earlier_ns, double last_share)
{
    return least(absent_ns > earlier_ns ? absent_ns : (int64_t)(absent_ns * last_share), last_ns);
}

static inline int64_t within(int64_t value, int64_t limit) { return least(most(value, 0), limit); }

/* The time in the gaps after the call `before`, up to the call `end`, if they are the same thread's as `call`. */
static inline int64_t gaps_between(const struct calls *calls, int64_t before, int64_t end, int64_t call)
{
    int64_t gaps_ns = 0;
    if (before >= 0 && calls->rank[before] == calls->rank[call] && calls->thread[before] == calls->thread[call])
        for (int64_t i = before + 1; i < end; i++)
            gaps_ns += calls->gap_ns[i];
    return gaps_ns;
}

/* Returns the number of rows. `kinds` and `calls_device` are by node. Also sets the segments' `off_ns`. */
int64_t gv_find_absences(const struct samples *samples, const struct calls *calls, const struct gaps *calc,
                         const struct waited *comm, const int8_t *kinds, const bool *calls_device,
                         struct absences *table)
{
    int64_t row = 0;
    for (int64_t i = 0, before = -1; i < samples->rows; before = most(before, samples->call[i++])) {
        if (samples->span_ns[i] <= samples->cpu_ns[i])
            continue;
        const int64_t call = samples->call[i], enter_ns = calls->enter_ns[call], node = calls->node[call];
        const bool in_call = samples->at_return[i];
        const int64_t start_ns = in_call ? enter_ns : enter_ns - calls->gap_ns[call];
        const int64_t end_ns = in_call ? calls->exit_ns[call] : enter_ns, span_ns = most(samples->span_ns[i], 1);
        const int64_t last_ns = least(end_ns - start_ns, span_ns), earlier_ns = span_ns - last_ns;
        const double share = (double)last_ns / span_ns;

        /* What is neither queued nor asleep, the hypervisor took. */
        const int64_t all_queue_ns = most(samples->queue_ns[i], 0);
        const int64_t rest_ns = most(samples->span_ns[i] - samples->cpu_ns[i] - all_queue_ns, 0);
        const int64_t all_asleep_ns = samples->sleeps[i] > 0 ? rest_ns : 0, all_stolen_ns = rest_ns - all_asleep_ns;
        const int64_t queue_ns = in_last(all_queue_ns, last_ns, earlier_ns, share);
        const int64_t stolen_ns = in_last(all_stolen_ns, last_ns, earlier_ns, share);
        const int64_t asleep_ns = in_last(all_asleep_ns, last_ns, earlier_ns, share);
        const int64_t preempted_ns = queue_ns + stolen_ns;

        const int64_t gaps_ns = least(gaps_between(calls, before, call + in_call, call), earlier_ns);
        const double gaps_share = (double)gaps_ns / most(earlier_ns, 1);
        table->earlier_queue_ns[row] = (all_queue_ns + all_stolen_ns - preempted_ns) * gaps_share;
        /* Libraries that block sleep in their calls, so only the sleep that those cannot hold is the program's. */
        table->earlier_asleep_ns[row] = most(all_asleep_ns - asleep_ns - (earlier_ns - gaps_ns), 0);

        int64_t held_ns, frozen_ns = 0;
        bool idle = false;
        if (in_call) {
            const int64_t own = row_of_call(comm->call, comm->rows, calls->rows, call);
            const int64_t room_ns = last_ns - (own < 0 ? 0 : comm->waited_ns[own]);
            const bool waits = kinds[node] == GV_KIND_WAIT || kinds[node] == GV_KIND_SETUP;
            /* A launch that returns at once is work for the host. One that blocks waits for the device. */
            if (calls_device[node] && (waits || last_ns - preempted_ns > GV_LAUNCH_NS)) {
                const int64_t next = calc->delay_ns ? row_of_call(calc->call, calc->rows, calls->rows, call + 1) : -1;
                held_ns = within(next < 0 ? 0 : calc->delay_ns[next], preempted_ns);
            } else
                held_ns = waits ? 0 : within(room_ns, preempted_ns);
            if (kinds[node] == GV_KIND_COMM || kinds[node] == GV_KIND_POLL)
                frozen_ns = within(room_ns - held_ns, asleep_ns);
            if (own >= 0)
                comm->off_ns[own] = held_ns;
        } else {
            const int64_t own = row_of_call(calc->call, calc->rows, calls->rows, call);
            idle = own < 0 || calc->idle[own];
            held_ns = idle ? 0 : within(last_ns, preempted_ns);
            if (own >= 0)
                calc->off_ns[own] += least(preempted_ns + asleep_ns, last_ns);
        }
        table->rank[row] = calls->rank[call];
        table->thread[row] = calls->thread[call];
        table->in_call[row] = in_call;
        table->idle[row] = idle;
        table->span_from_ns[row] = end_ns - span_ns;
        table->start_ns[row] = start_ns;
        table->end_ns[row] = end_ns;
        table->queue_ns[row] = queue_ns;
        table->stolen_ns[row] = stolen_ns;
        table->asleep_ns[row] = asleep_ns;
        table->held_ns[row] = held_ns;
        table->frozen_ns[row++] = frozen_ns;
    }
    return row;
}
