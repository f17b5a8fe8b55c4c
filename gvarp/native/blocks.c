/* Appends a checked host chunk to a block that has room for it, with the job's numbers and Unix times. */
#include "common.h"

static void copy(int64_t *target, const int64_t *values, int64_t rows) { memcpy(target, values, 8 * rows); }

static void append_calls(struct calls calls, struct source source, const struct gv_payload *payload,
                         struct gv_chunk chunk)
{
    const int64_t *gap_ns = CALLS(payload, gap_ns), *duration_ns = CALLS(payload, duration_ns);
    const int64_t *node = CALLS(payload, node);
    int64_t now_ns = chunk.begin_ns + source.unix_offset_ns, previous = source.node[chunk.previous_node];
    for (int64_t i = 0, row = calls.rows; i < chunk.rows; i++, row++) {
        calls.previous[row] = previous;
        calls.node[row] = previous = source.node[node[i]];
        calls.enter_ns[row] = now_ns += gap_ns[i];
        calls.exit_ns[row] = now_ns += duration_ns[i];
    }
    for (int64_t row = calls.rows; row < calls.rows + chunk.rows; row++) {
        calls.rank[row] = source.rank;
        calls.thread[row] = chunk.thread & INT32_MAX;
    }
    copy(calls.gap_ns + calls.rows, gap_ns, chunk.rows);
    copy(calls.work + calls.rows, CALLS(payload, work), chunk.rows);
}

static void append_operations(struct operations operations, int64_t first_call, struct source source,
                              const struct gv_payload *payload, struct gv_chunk chunk)
{
    int64_t rows = payload->rows[GV_TABLE_OPERATIONS], first = operations.rows;
    const int64_t *counts = CALLS(payload, operations), *role = OPERATIONS(payload, role);
    const int64_t *comm = OPERATIONS(payload, comm), *peer = OPERATIONS(payload, peer);
    const int64_t *back = OPERATIONS(payload, request_back), *thread = OPERATIONS(payload, request_thread);
    for (int64_t i = 0, row = first; i < chunk.rows; i++)
        for (int64_t left = counts[i]; left > 0; left--)
            operations.call[row++] = first_call + i;
    for (int64_t i = 0, row = first; i < rows; i++, row++) {
        operations.role[row] = role[i];
        operations.comm[row] = source.comm[comm[i]];
        operations.comm_shape[row] = source.comm_shape[comm[i]];
        operations.peer[row] =
            role[i] == GV_ROLE_POLLS ? source.node[least(most(peer[i], 0), source.last_node)] : peer[i];
    }
    const int64_t next_thread = (int64_t)1 << NUMBER_BITS;
    int64_t first_id = chunk.thread % (1 << 22) * next_thread + chunk.first_operation % next_thread;
    for (int64_t i = 0; i < rows; i++) {
        operations.id[first + i] = first_id + i;
        operations.request[first + i] = first_id + i - back[i] + thread[i] * next_thread;
    }
    copy(operations.tag + first, OPERATIONS(payload, tag), rows);
    copy(operations.bytes + first, OPERATIONS(payload, bytes), rows);
}

static void append_samples(struct samples samples, int64_t first_call, const struct gv_payload *payload)
{
    int64_t rows = payload->rows[GV_TABLE_SAMPLES], first = samples.rows;
    const int64_t *boundary = SAMPLES(payload, boundary);
    for (int64_t i = 0; i < rows; i++) {
        samples.call[first + i] = first_call + (boundary[i] >> 1);
        samples.at_return[first + i] = boundary[i] & 1;
    }
    copy(samples.span_ns + first, SAMPLES(payload, span_ns), rows);
    copy(samples.cpu_ns + first, SAMPLES(payload, cpu_ns), rows);
    copy(samples.queue_ns + first, SAMPLES(payload, queue_ns), rows);
    copy(samples.sleeps + first, SAMPLES(payload, sleeps), rows);
    copy(samples.minor_faults + first, SAMPLES(payload, minor_faults), rows);
    copy(samples.major_faults + first, SAMPLES(payload, major_faults), rows);
    copy(samples.cpu + first, SAMPLES(payload, cpu), rows);
}

static void append_counters(struct block block, int64_t first_call, struct source source,
                            const struct gv_payload *payload)
{
    int64_t rows = payload->rows[GV_TABLE_COUNTERS], *column = block.counters + block.counter_rows;
    const int64_t *call = COUNTERS(payload, call), *values = COUNTERS(payload, value);
    for (int64_t i = 0; i < rows; i++)
        column[i] = first_call + call[i];
    for (int64_t name = 0; name < block.counter_names; name++) {
        int64_t own = source.counter[name];
        column += block.counter_room;
        for (int64_t i = 0; i < rows; i++)
            column[i] = own < 0 ? -1 : values[own * rows + i];
    }
}

void gv_append_chunk(struct block *block, const struct source *source, const struct gv_payload *payload,
                     const struct gv_chunk *chunk)
{
    int64_t first_call = block->calls->rows;
    append_calls(*block->calls, *source, payload, *chunk);
    append_operations(*block->operations, first_call, *source, payload, *chunk);
    append_samples(*block->samples, first_call, payload);
    append_counters(*block, first_call, *source, payload);
    block->calls->rows += payload->rows[GV_TABLE_CALLS];
    block->operations->rows += payload->rows[GV_TABLE_OPERATIONS];
    block->samples->rows += payload->rows[GV_TABLE_SAMPLES];
    block->counter_rows += payload->rows[GV_TABLE_COUNTERS];
}
