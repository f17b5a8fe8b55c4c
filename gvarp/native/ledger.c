/* Books amounts of time into grids of ranks by slots. scores/book_calls.py explains the terms. */
#include <math.h>

#include "common.h"

#define MAIN_THREAD 0

/* Where the last booking went. Times mostly rise, so that saves a division. */
struct pen {
    struct axis axis;
    const struct axis *given; /* the same. A pen whose address no function gets can stay in registers. */
    int64_t first_rank, edge_ns; /* where that slot begins */
    int64_t slot;
};

static struct pen pen_for(const struct axis *axis, int64_t first_rank)
{
    return (struct pen){*axis, axis, first_rank, axis->start_ns, 0};
}

/* Moves to the slot of this time, or the first. Returns false after the last. */
static inline bool move_to(struct pen *pen, int64_t time_ns)
{
    if ((uint64_t)(time_ns - pen->edge_ns) < (uint64_t)pen->axis.width_ns)
        return true;
    int64_t slot = most(time_ns - pen->axis.start_ns, 0) / pen->axis.width_ns;
    if (slot >= pen->axis.bins)
        return false;
    pen->slot = slot;
    pen->edge_ns = pen->axis.start_ns + slot * pen->axis.width_ns;
    return true;
}

/* An amount is divided by differences of its running share, so two slots add up to what one of twice the width gets.
 * Returns the last slot that it got to, or 0. */
static __attribute__((noinline)) int64_t spread(const struct axis *axis, int64_t *row, int64_t start_ns, int64_t end_ns,
                                                int64_t amount)
{
    const int64_t width_ns = axis->width_ns, last = axis->bins - 1;
    int64_t slot = most(start_ns - axis->start_ns, 0) / width_ns;
    if (end_ns <= axis->start_ns || slot > last)
        return 0;
    double rate = (double)amount / (double)(end_ns - start_ns);
    int64_t booked = start_ns < axis->start_ns ? rate * (axis->start_ns - start_ns) : 0;
    for (int64_t edge_ns = axis->start_ns + (slot + 1) * width_ns;; slot++, edge_ns += width_ns) {
        int64_t so_far = edge_ns >= end_ns ? amount : (int64_t)(rate * (edge_ns - start_ns));
        row[slot] += so_far - booked;
        booked = so_far;
        if (edge_ns >= end_ns || slot == last)
            return slot;
    }
}

INLINE void book(struct pen *pen, int64_t *grid, int64_t rank, int64_t start_ns, int64_t end_ns, int64_t amount)
{
    if (!amount)
        return;
    int64_t *row = grid + (rank - pen->first_rank) * pen->axis.bins;
    const uint64_t width_ns = pen->axis.width_ns;
    if (RARELY((uint64_t)(start_ns - pen->edge_ns) >= width_ns || (uint64_t)(end_ns - pen->edge_ns) > width_ns)) {
        pen->slot = spread(pen->given, row, start_ns, most(end_ns, start_ns + 1), amount);
        pen->edge_ns = pen->axis.start_ns + pen->slot * width_ns;
    } else
        row[pen->slot] += amount;
}

static inline void keep_largest(struct pen *pen, int64_t *grid, int64_t rank, int64_t time_ns, int64_t value)
{
    if (value && time_ns >= pen->axis.start_ns && move_to(pen, time_ns)) {
        int64_t *cell = grid + (rank - pen->first_rank) * pen->axis.bins + pen->slot;
        *cell = most(*cell, value);
    }
}

void gv_book(int64_t *grid, const struct axis *axis, const struct bookings *given, int64_t first_rank)
{
    const struct bookings rows = *given; /* a copy, which the compiler knows that no store changes */
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < rows.rows; i++)
        book(&pen, grid, rows.rank[i], rows.start_ns[i], rows.end_ns[i], rows.amount[i]);
}

/* Keeps the largest amount in the slot of each row's `end_ns`. */
void gv_book_largest(int64_t *grid, const struct axis *axis, const struct bookings *given, int64_t first_rank)
{
    const struct bookings rows = *given;
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < rows.rows; i++)
        keep_largest(&pen, grid, rows.rank[i], rows.end_ns[i], rows.amount[i]);
}

/* Each `amount` is a probe's time, or 0. It stands for its span, or the last `longest_ns` of that. */
void gv_book_readings(int64_t *sums, int64_t *weights, const struct axis *axis, const struct bookings *given,
                      int64_t first_rank, int64_t longest_ns)
{
    const struct bookings rows = *given;
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < rows.rows; i++) {
        if (rows.amount[i] <= 0)
            continue;
        const int64_t end_ns = rows.end_ns[i], start_ns = most(rows.start_ns[i], end_ns - longest_ns);
        const int64_t weight = (end_ns - start_ns) / 1000, level = log(rows.amount[i]) * GV_READING_SCALE + 0.5;
        book(&pen, weights, rows.rank[i], start_ns, end_ns, weight);
        book(&pen, sums, rows.rank[i], start_ns, end_ns, weight * level);
    }
}

/* Also gives each sample's span, with the reference loop's time as its amount if it is the main thread's. */
void gv_book_samples(const struct sample_terms *terms, const struct axis *axis, int64_t first_rank,
                     const struct samples *given, const struct calls *calls, struct bookings *given_spans)
{
    const struct samples samples = *given;
    const struct bookings spans = *given_spans;
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < samples.rows; i++) {
        const int64_t call = samples.call[i], rank = spans.rank[i] = calls->rank[call];
        const int64_t end_ns = spans.end_ns[i] = (samples.at_return[i] ? calls->exit_ns : calls->enter_ns)[call];
        const int64_t start_ns = spans.start_ns[i] = end_ns - samples.span_ns[i];
        const bool is_main = calls->thread[call] == MAIN_THREAD;
        spans.amount[i] = samples.reference_ps[i] * is_main;
        book(&pen, terms->sampled, rank, start_ns, end_ns, samples.span_ns[i] * is_main);
        book(&pen, terms->minor_faults, rank, start_ns, end_ns, samples.minor_faults[i]);
        book(&pen, terms->major_faults, rank, start_ns, end_ns, samples.major_faults[i]);
        keep_largest(&pen, terms->core, rank, end_ns, (samples.cpu[i] + 1) * is_main);
    }
}

void gv_book_calls(const struct call_terms *terms, const struct axis *axis, int64_t first_rank,
                   const struct booked_calls *given, const int8_t *kinds, const bool *calls_device)
{
    const struct booked_calls calls = *given;
    int64_t *const grid_of_kind[GV_KIND_COMM_KERNEL + 1] = {[GV_KIND_COMM] = terms->transfer,
                                                            [GV_KIND_IO] = terms->mpi_io,
                                                            [GV_KIND_SETUP] = terms->setup,
                                                            [GV_KIND_POLL] = terms->polling,
                                                            [GV_KIND_WAIT] = terms->wait};
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < calls.rows; i++) {
        const int64_t rank = calls.rank[i], start_ns = calls.start_ns[i], end_ns = calls.end_ns[i];
        const int64_t waited_ns = calls.waited_ns[i], ready_ns = start_ns + waited_ns, kind = kinds[calls.node[i]];
        const bool is_main = calls.thread[i] == MAIN_THREAD;
        if (waited_ns) {
            book(&pen, is_main ? terms->wait : terms->side_wait, rank, start_ns, ready_ns, waited_ns);
            if (calls.comm_shape[i] > 0)
                book(&pen, terms->wait_in_collectives, rank, start_ns, ready_ns, waited_ns);
        }
        int64_t *grid = grid_of_kind[kind];
        if (!is_main)
            grid = kind == GV_KIND_COMM || kind == GV_KIND_COMM_KERNEL ? terms->side_transfer : NULL;
        else if (kind == GV_KIND_WAIT && calls_device[calls.node[i]])
            grid = terms->device_wait;
        if (grid)
            book(&pen, grid, rank, ready_ns, end_ns, end_ns - ready_ns);
    }
}

/* The bytes of all transfers but receives, at their posts. */
void gv_book_sent(int64_t *grid, const struct axis *axis, const struct transfers *given, int64_t first_rank)
{
    const struct transfers transfers = *given;
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < transfers.rows; i++)
        if (transfers.role[i] != GV_ROLE_RECEIVE)
            book(&pen, grid, transfers.rank[i], transfers.post_ns[i], transfers.post_ns[i], transfers.bytes[i]);
}

/* The waits for large messages that ended when their peer next called MPI, each under that peer's rank. */
int64_t gv_list_unattended(const struct waiting_calls *given, const int64_t *waited_ns, int64_t least_bytes,
                           struct bookings *given_waits)
{
    const struct waiting_calls calls = *given;
    const struct bookings waits = *given_waits;
    int64_t listed = 0, count = 0, *rows = waits.amount; /* each is read before its place is written to */
    for (int64_t i = 0; i < calls.rows; i++) {
        rows[listed] = i;
        listed += calls.progressed[i];
    }
    for (int64_t at = 0; at < listed; at++) {
        const int64_t i = rows[at];
        waits.rank[count] = calls.late_rank[i];
        waits.start_ns[count] = waits.end_ns[count] = calls.ready_ns[i];
        waits.amount[count] = waited_ns[i];
        count += (calls.late_rank[i] >= 0) & !calls.comm_shape[i] & (calls.bytes[i] >= least_bytes);
    }
    return count;
}

/* `is_timed` says by rank, from `first_rank` on, whether timed samples divide what is longer than `long_ns`. */
void gv_book_absences(const struct absence_terms *terms, const struct axis *axis, int64_t first_rank,
                      const struct absences *given, const bool *is_timed, int64_t long_ns)
{
    const struct absences table = *given;
    struct pen pen = pen_for(axis, first_rank);
    for (int64_t i = 0; i < table.rows; i++) {
        if (table.idle[i])
            continue;
        const int64_t rank = table.rank[i], from_ns = table.span_from_ns[i], start_ns = table.start_ns[i];
        const int64_t end_ns = table.end_ns[i], held_ns = table.held_ns[i], asleep_ns = table.asleep_ns[i];
        const bool is_main = table.thread[i] == MAIN_THREAD, in_call = table.in_call[i];
        book(&pen, terms->queue, rank, from_ns, start_ns, table.earlier_queue_ns[i]);
        book(&pen, terms->held, rank, from_ns, start_ns, table.earlier_queue_ns[i]);
        book(&pen, terms->asleep, rank, from_ns, start_ns, table.earlier_asleep_ns[i] * is_main);

        const bool is_long = is_main && end_ns - start_ns > long_ns && is_timed[rank - first_rank];
        if (is_long)
            book(&pen, in_call ? terms->long_calls : terms->long_gaps, rank, start_ns, end_ns, end_ns - start_ns);
        else {
            book(&pen, terms->queue, rank, start_ns, end_ns, table.queue_ns[i]);
            book(&pen, terms->stolen, rank, start_ns, end_ns, table.stolen_ns[i]);
        }
        if (in_call) {
            book(&pen, terms->asleep_in_calls, rank, start_ns, end_ns, asleep_ns * is_main);
            book(&pen, terms->held_in_calls, rank, end_ns - held_ns, end_ns, held_ns);
            book(&pen, terms->frozen, rank, end_ns - table.frozen_ns[i], end_ns, table.frozen_ns[i]);
        } else if (!is_long) {
            book(&pen, terms->held, rank, start_ns, end_ns, held_ns);
            book(&pen, is_main ? terms->asleep : terms->side_asleep, rank, start_ns, end_ns, asleep_ns);
        }
    }
}
