/* Moves times from their hosts' clocks to the job's. */
#include "common.h"

void gv_correct(const struct clocks *given, const int32_t *ranks, int64_t *times_ns, int64_t rows)
{
    const struct clocks clocks = *given; /* a copy, which the compiler knows that no store changes */
    for (int64_t i = 0; i < rows; i++)
        times_ns[i] += correction_at(&clocks, 1 / clocks.step_ns, ranks[i], times_ns[i]);
}

void gv_correct_records(const struct clocks *given, struct record *records, int64_t rows)
{
    const struct clocks clocks = *given;
    for (int64_t i = 0; i < rows; i++)
        records[i].post_ns += correction_at(&clocks, 1 / clocks.step_ns, records[i].rank, records[i].post_ns);
}
