/* Books amounts of time into a grid of ranks by slots. */
#include "common.h"

/* An amount is divided by differences of its running share, so two slots add up to what one of twice the width gets. */
void gv_book(int64_t *grid, const struct axis *given_axis, const struct bookings *given, int64_t first_rank)
{
    const struct axis axis = *given_axis; /* copies, which the compiler knows that no store changes */
    const struct bookings rows = *given;
    const int64_t span_ns = axis.bins * axis.width_ns;
    int64_t slot = 0;
    for (int64_t i = 0; i < rows.rows; i++) {
        int64_t amount = rows.amount[i];
        if (!amount)
            continue;
        int64_t start_ns = rows.start_ns[i] - axis.start_ns, end_ns = most(rows.end_ns[i] - axis.start_ns, start_ns + 1);
        int64_t *row = grid + (rows.rank[i] - first_rank) * axis.bins;
        if (start_ns >= span_ns || end_ns <= 0)
            continue;
        if ((uint64_t)(start_ns - slot * axis.width_ns) >= (uint64_t)axis.width_ns)
            slot = most(start_ns, 0) / axis.width_ns;
        int64_t edge_ns = (slot + 1) * axis.width_ns;
        if (end_ns <= edge_ns && start_ns >= 0) {
            row[slot] += amount;
            continue;
        }
        double rate = (double)amount / ((double)end_ns - start_ns);
        int64_t booked = start_ns < 0 ? rate * -(double)start_ns : 0;
        for (;; slot++, edge_ns += axis.width_ns) {
            int64_t so_far = edge_ns >= end_ns ? amount : (int64_t)(rate * ((double)edge_ns - start_ns));
            row[slot] += so_far - booked;
            booked = so_far;
            if (edge_ns >= end_ns || slot == axis.bins - 1)
                break;
        }
    }
}

/* Keeps the largest amount in the slot of each row's `end_ns`. */
void gv_book_largest(int64_t *grid, const struct axis *given_axis, const struct bookings *given, int64_t first_rank)
{
    const struct axis axis = *given_axis;
    const struct bookings rows = *given;
    int64_t slot = 0;
    for (int64_t i = 0; i < rows.rows; i++) {
        int64_t time_ns = rows.end_ns[i] - axis.start_ns;
        if (!rows.amount[i] || time_ns < 0 || time_ns >= axis.bins * axis.width_ns)
            continue;
        if ((uint64_t)(time_ns - slot * axis.width_ns) >= (uint64_t)axis.width_ns)
            slot = time_ns / axis.width_ns;
        int64_t *cell = grid + (rows.rank[i] - first_rank) * axis.bins + slot;
        *cell = most(*cell, rows.amount[i]);
    }
}
