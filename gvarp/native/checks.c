/* Checks a decoded host chunk, so that no index or time in it can lead astray. */
#include "common.h"

#define MAX_SPAN_NS ((int64_t)1 << 55) /* a year */
#define IMPOSSIBLE(what) "a chunk has an impossible " what

VECTORS static bool within(const int64_t *values, int64_t rows, int64_t low, int64_t high)
{
    int64_t signs = 0; /* without branches, for vectors */
#pragma GCC unroll 4
    for (int64_t i = 0; i < rows; i++)
        signs |= (values[i] - low) | (high - values[i]);
    return !rows || (low <= high && signs >= 0);
}

VECTORS static const char *check_calls(const struct gv_payload *payload, const struct gv_chunk *chunk, int64_t nodes)
{
    int64_t rows = payload->rows[GV_TABLE_CALLS], operations = payload->rows[GV_TABLE_OPERATIONS];
    int64_t span_ns = least(chunk->end_ns - chunk->begin_ns, MAX_SPAN_NS);
    const int64_t *gap_ns = CALLS(payload, gap_ns), *duration_ns = CALLS(payload, duration_ns);
    const int64_t *counts = CALLS(payload, operations);
    if (!within(gap_ns, rows, 0, span_ns) || !within(duration_ns, rows, 0, span_ns))
        return IMPOSSIBLE("time");
    if (!within(CALLS(payload, node), rows, 1, nodes))
        return IMPOSSIBLE("call site");
    if (!within(counts, rows, 0, operations))
        return IMPOSSIBLE("number of operations");
    int64_t counted = 0, elapsed_ns = 0;
    for (int64_t first = 0; first < rows; first += 64) { /* so few times cannot overflow */
        for (int64_t i = first; i < least(first + 64, rows); i++) {
            counted += counts[i];
            elapsed_ns += gap_ns[i] + duration_ns[i];
        }
        elapsed_ns = least(elapsed_ns, span_ns + 1);
    }
    if (rows != chunk->rows || chunk->previous_node > nodes || counted != operations)
        return "a chunk's tables contradict each other";
    if (elapsed_ns > span_ns)
        return IMPOSSIBLE("time");
    return rows && elapsed_ns != chunk->end_ns - chunk->begin_ns ? "a chunk's calls do not add up to its time" : NULL;
}

static const char *check_operations(const struct gv_payload *payload, int64_t nodes, int64_t comms)
{
    int64_t rows = payload->rows[GV_TABLE_OPERATIONS];
    const int64_t *role = OPERATIONS(payload, role), *tag = OPERATIONS(payload, tag);
    bool only_transfers = within(role, rows, GV_ROLE_SEND, GV_ROLE_CANCELLED);
    if (!only_transfers && !within(role, rows, GV_ROLE_SEND, GV_ROLE_SKIPPED_COLLECTIVE))
        return IMPOSSIBLE("operation");
    if (!within(OPERATIONS(payload, comm), rows, 0, comms))
        return IMPOSSIBLE("communicator");
    if (!within(OPERATIONS(payload, peer), rows, -GV_MAX_RANKS, most(GV_MAX_RANKS, nodes)))
        return IMPOSSIBLE("peer");
    if (!within(OPERATIONS(payload, bytes), rows, 0, MAX_SPAN_NS))
        return IMPOSSIBLE("size");
    for (int64_t i = 0; i < rows && !only_transfers; i++)
        if (role[i] >= GV_ROLE_POLLS && !within(&tag[i], 1, 0, MAX_SPAN_NS))
            return IMPOSSIBLE("number of calls");
    return NULL;
}

static const char *check_samples(const struct gv_payload *payload)
{
    int64_t rows = payload->rows[GV_TABLE_SAMPLES], calls = payload->rows[GV_TABLE_CALLS];
    const int64_t *amounts[] = {SAMPLES(payload, cpu_ns), SAMPLES(payload, queue_ns), SAMPLES(payload, sleeps),
                                SAMPLES(payload, minor_faults), SAMPLES(payload, major_faults)};
    bool sound = within(SAMPLES(payload, boundary), rows, 0, 2 * calls - 1) &&
                 within(SAMPLES(payload, span_ns), rows, 0, MAX_SPAN_NS) &&
                 within(SAMPLES(payload, reference_ps), rows, 0, MAX_SPAN_NS) &&
                 within(SAMPLES(payload, chain_ps), rows, 0, MAX_SPAN_NS) &&
                 within(SAMPLES(payload, memory_ps), rows, 0, MAX_SPAN_NS);
    for (size_t i = 0; i < sizeof amounts / sizeof *amounts; i++)
        sound &= within(amounts[i], rows, -MAX_SPAN_NS, MAX_SPAN_NS);
    if (!sound)
        return IMPOSSIBLE("sample");
    sound = within(COUNTERS(payload, call), payload->rows[GV_TABLE_COUNTERS], 0, calls - 1);
    return sound ? NULL : IMPOSSIBLE("counter row");
}

const char *gv_check_host(const struct gv_payload *payload, const struct gv_chunk *chunk, int64_t nodes,
                          int64_t comms)
{
    return check_calls(payload, chunk, nodes) ?: check_operations(payload, nodes, comms) ?: check_samples(payload);
}
