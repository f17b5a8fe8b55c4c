/* Reads many chunks at once into a block, with the job's numbers and Unix times. */
#include "common.h"

#define PASSED_OVER 0 /* in place of a role */

/* One rank's part of `struct sources`. */
struct source {
    int64_t rank, unix_offset_ns, last_node, last_comm;
    const int64_t *node, *comm, *comm_shape, *counter;
};

/* A place between two calls of a chunk: the rows before it, and when the last of those calls returned. */
struct mark {
    int64_t call, operation, time_ns;
};

static void copy(int64_t *target, const int64_t *values, int64_t rows) { memcpy(target, values, 8 * rows); }

static void append_calls(struct calls calls, struct source source, const struct gv_payload *payload,
                         const struct gv_chunk *chunk, struct mark from, int64_t rows)
{
    const int64_t *gap_ns = CALLS(payload, gap_ns) + from.call, *duration_ns = CALLS(payload, duration_ns) + from.call;
    const int64_t *node = CALLS(payload, node) + from.call;
    int64_t now_ns = from.time_ns + source.unix_offset_ns, thread = chunk->thread & INT32_MAX;
    int64_t previous = source.node[from.call ? node[-1] : chunk->previous_node];
    for (int64_t i = 0, row = calls.rows; i < rows; i++, row++) {
        calls.previous[row] = previous;
        calls.node[row] = previous = source.node[node[i]];
        calls.enter_ns[row] = now_ns += gap_ns[i];
        calls.exit_ns[row] = now_ns += duration_ns[i];
    }
    for (int64_t row = calls.rows; row < calls.rows + rows; row++) {
        calls.rank[row] = source.rank;
        calls.thread[row] = thread;
    }
    copy(calls.gap_ns + calls.rows, gap_ns, rows);
    copy(calls.work + calls.rows, CALLS(payload, work) + from.call, rows);
}

/* Says how large a call's arguments were, in pairs of octaves. */
static inline int64_t argument_of(int64_t comm_shape, int64_t bytes)
{
    return comm_shape * 0x9fb21c651e98df25 + (bytes ? 64 - __builtin_clzll(bytes) : 0) / 2 * 0xd6e8feb86659fd93;
}

/* Leaves out the messages between two ranks of one circle that begin and end within these operations. */
static void pass_over_inner(const struct block *block, int64_t rank, const struct gv_payload *payload, int64_t first,
                            int64_t end)
{
    const int64_t *peer = OPERATIONS(payload, peer), *back = OPERATIONS(payload, request_back);
    const int64_t *thread = OPERATIONS(payload, request_thread), *circle_of = block->circle_of;
    const int64_t circle = circle_of[rank];
    const uint64_t ranks = block->ranks;
    int64_t *roles = OPERATIONS(payload, role);
    for (int64_t i = first; i < end; i++) {
        int64_t begin = i;
        if (roles[i] == GV_ROLE_COMPLETE) {
            begin -= back[i];
            if (thread[i] || begin < first || begin >= i || (uint64_t)(roles[begin] - GV_ROLE_POST_SEND) > 1)
                continue;
        } else if (roles[i] > GV_ROLE_RECEIVE)
            continue;
        if ((uint64_t)peer[begin] < ranks && circle_of[peer[begin]] == circle)
            roles[begin] = roles[i] = PASSED_OVER;
    }
}

/* Turns the operations into transfers. Nearly every request ends in the chunk that posts it. The ends of the others
 * stay operations, as do the counts of polls and of lost calls. */
static void append_operations(struct block *block, int64_t first_call, struct source source,
                              const struct gv_payload *payload, const struct gv_chunk *chunk, struct mark from,
                              struct mark to)
{
    const struct transfers transfers = *block->transfers; /* a copy, which the compiler knows that no store changes */
    const int64_t *counts = CALLS(payload, operations), *roles = OPERATIONS(payload, role);
    const int64_t *comm = OPERATIONS(payload, comm), *peer = OPERATIONS(payload, peer), *tag = OPERATIONS(payload, tag);
    const int64_t *bytes = OPERATIONS(payload, bytes), *thread = OPERATIONS(payload, request_thread);
    const int64_t *node = block->calls->node, *enter_ns = block->calls->enter_ns;
    int64_t *back = OPERATIONS(payload, request_back); /* a post keeps its transfer's row there */
    const int64_t next_thread = (int64_t)1 << NUMBER_BITS;
    const int64_t first_id = chunk->thread % (1 << 22) * next_thread + chunk->first_operation % next_thread;
    int64_t row = transfers.rows, *arguments = block->arguments;
    for (int64_t i = from.operation, call = first_call + from.call; call < first_call + to.call; call++)
        for (const int64_t end = i + counts[call - first_call]; i < end; i++) {
            const int64_t role = roles[i], post = i - back[i];
            if (role == PASSED_OVER)
                continue;
            if (role <= GV_ROLE_POST_OTHER) {
                bool posted = role >= GV_ROLE_POST_SEND;
                transfers.call[row] = posted ? -1 : call;
                transfers.role[row] = ((role - 1) & 3) + 1;
                transfers.completed[row] = !posted;
                transfers.node[row] = node[call];
                transfers.post_ns[row] = enter_ns[call];
                transfers.peer[row] = peer[i];
                transfers.comm_shape[row] = source.comm_shape[comm[i]];
                transfers.comm[row] = source.comm[comm[i]];
                transfers.tag[row] = tag[i];
                transfers.bytes[row] = bytes[i];
                transfers.id[row] = first_id + i;
                transfers.ordinal[row] = OPERATIONS(payload, ordinal)[i];
                if (arguments)
                    arguments[call] += argument_of(source.comm_shape[comm[i]], bytes[i]);
                back[i] = row++;
            } else if (role <= GV_ROLE_CANCELLED && !thread[i] && post >= from.operation && post < i &&
                       roles[post] != PASSED_OVER && roles[post] <= GV_ROLE_POST_OTHER)
                end_transfer(&transfers, back[post], call, role, peer[i], tag[i], bytes[i]);
            else {
                struct operations *rest = block->operations;
                int64_t at = rest->rows++;
                rest->call[at] = call;
                rest->role[at] = role;
                rest->peer[at] =
                    role == GV_ROLE_POLLS ? source.node[least(most(peer[i], 0), source.last_node)] : peer[i];
                rest->tag[at] = tag[i];
                rest->bytes[at] = bytes[i];
                rest->request[at] =
                    role >= GV_ROLE_SKIPPED_SEND ? source.comm[comm[i]] : first_id + post + thread[i] * next_thread;
            }
        }
    for (int64_t i = transfers.rows; i < row; i++)
        transfers.rank[i] = source.rank;
    memset(transfers.key + transfers.rows, UNMATCHED, 8 * (row - transfers.rows));
    block->transfers->rows = row;
}

static void append_samples(struct block *block, int64_t first_call, const struct gv_payload *payload, struct mark from,
                           struct mark to)
{
    struct samples *samples = block->samples;
    const int64_t *boundary = SAMPLES(payload, boundary), rows = payload->rows[GV_TABLE_SAMPLES];
    for (int64_t first = 0, end = 0; first < rows; first = end + 1) { /* a sound chunk has one run */
        int64_t row = samples->rows;
        for (end = first; end < rows && row < block->sample_room; end++, row++) {
            if (boundary[end] >> 1 < from.call || boundary[end] >> 1 >= to.call)
                break;
            samples->call[row] = first_call + (boundary[end] >> 1);
            samples->at_return[row] = boundary[end] & 1;
        }
        if (end == first)
            continue;
#define KEEP(name) copy(samples->name + samples->rows, SAMPLES(payload, name) + first, end - first)
        KEEP(span_ns), KEEP(cpu_ns), KEEP(queue_ns), KEEP(sleeps), KEEP(minor_faults), KEEP(major_faults), KEEP(cpu);
        KEEP(reference_ps), KEEP(chain_ps), KEEP(memory_ps);
        samples->rows = row;
    }
}

static void append_counters(struct block *block, int64_t first_call, struct source source,
                            const struct gv_payload *payload, struct mark from, struct mark to)
{
    const int64_t rows = payload->rows[GV_TABLE_COUNTERS];
    const int64_t *call = COUNTERS(payload, call), *values = COUNTERS(payload, value);
    for (int64_t i = 0; i < rows && block->counter_rows < block->counter_room; i++) {
        if (call[i] < from.call || call[i] >= to.call)
            continue;
        int64_t *cell = block->counters + block->counter_rows++;
        *cell = first_call + call[i];
        for (int64_t name = 0; name < block->counter_names; name++)
            *(cell += block->counter_room) = source.counter[name] < 0 ? -1 : values[source.counter[name] * rows + i];
    }
}

static void append(struct block *block, struct source source, const struct gv_payload *payload,
                   const struct gv_chunk *chunk, struct mark from, struct mark to)
{
    int64_t calls = to.call - from.call, operations = to.operation - from.operation;
    if (calls <= 0 || block->calls->rows + calls > block->call_room ||
        block->transfers->rows + operations > block->transfer_room ||
        block->operations->rows + operations > block->operation_room)
        return;
    int64_t first_call = block->calls->rows - from.call; /* where the chunk's first call would lie */
    append_calls(*block->calls, source, payload, chunk, from, calls);
    if (block->circle_of)
        pass_over_inner(block, source.rank, payload, from.operation, to.operation);
    append_operations(block, first_call, source, payload, chunk, from, to);
    append_samples(block, first_call, payload, from, to);
    append_counters(block, first_call, source, payload, from, to);
    block->calls->rows += calls;
}

/* Goes on from the mark past the calls that return by `limit_ns`, or with `by_entry`, that begin by then. */
static struct mark mark_at(const struct gv_payload *payload, const struct gv_chunk *chunk, struct mark mark,
                           int64_t limit_ns, bool by_entry)
{
    if (limit_ns >= chunk->end_ns)
        return (struct mark){chunk->rows, payload->rows[GV_TABLE_OPERATIONS], chunk->end_ns};
    const int64_t *gap_ns = CALLS(payload, gap_ns), *duration_ns = CALLS(payload, duration_ns);
    const int64_t *operations = CALLS(payload, operations);
    for (; mark.call < chunk->rows; mark.operation += operations[mark.call++]) {
        int64_t enter_ns = mark.time_ns + gap_ns[mark.call], exit_ns = enter_ns + duration_ns[mark.call];
        if ((by_entry ? enter_ns : exit_ns) > limit_ns)
            break;
        mark.time_ns = exit_ns;
    }
    return mark;
}

static struct source source_of(const struct sources *sources, int64_t rank, int64_t counters)
{
    int64_t i = rank - sources->first_rank, node = sources->first_node[i], comm = sources->first_comm[i];
    return (struct source){.rank = rank,
                           .unix_offset_ns = sources->unix_offset_ns[i],
                           .last_node = sources->first_node[i + 1] - node - 1,
                           .last_comm = sources->first_comm[i + 1] - comm - 1,
                           .node = sources->node + node,
                           .comm = sources->comm + comm,
                           .comm_shape = sources->comm_shape + comm,
                           .counter = sources->counter + i * counters};
}

/* These three pass over a piece that has a problem, and note the problems that they find.
 * This one gives each piece GV_TABLES numbers of `rows`, and returns the most words that one decodes to. */
int64_t gv_count_rows(const char *data, const struct piece *pieces, int64_t count, int64_t *rows, const char **problems)
{
    int64_t words = 0;
    for (int64_t i = 0; i < count; i++) {
        struct gv_payload payload;
        problems[i] = problems[i] ?: gv_index_payload(&payload, data + pieces[i].at, pieces[i].chunk.payload_bytes);
        if (problems[i])
            continue;
        copy(rows + i * GV_TABLES, payload.rows, GV_TABLES);
        words = most(words, payload.words);
    }
    return words;
}

/* `ahead` gets the later calls that begin within `ahead_ns` of the cut, as far as it has room. `values` is scratch. */
void gv_read_host(const char *data, const struct piece *pieces, int64_t count, const struct sources *sources,
                  int64_t *values, struct block *block, struct block *ahead, int64_t ahead_ns, const char **problems)
{
    for (int64_t i = 0; i < count; i++) {
        const struct piece *piece = &pieces[i];
        const struct gv_chunk *chunk = &piece->chunk;
        const struct source source = source_of(sources, piece->rank, block->counter_names);
        struct gv_payload payload;
        if (problems[i] || gv_index_payload(&payload, data + piece->at, chunk->payload_bytes))
            continue;
        payload.values = values;
        problems[i] = gv_decode_payload(&payload, data + piece->at)
                          ?: gv_check_host(&payload, chunk, source.last_node, source.last_comm);
        if (problems[i])
            continue;
        struct mark from = mark_at(&payload, chunk, (struct mark){.time_ns = chunk->begin_ns}, piece->done_ns, false);
        struct mark to = mark_at(&payload, chunk, from, piece->cut_ns, false);
        append(block, source, &payload, chunk, from, to);
        append(ahead, source, &payload, chunk, to, mark_at(&payload, chunk, to, piece->cut_ns + ahead_ns, true));
    }
}

/* Decodes the pieces' tables one below the other. By table, `first` and `stride` place its columns in `values`. */
void gv_read_tables(const char *data, const struct piece *pieces, int64_t count, const int64_t *first,
                    const int64_t *stride, int64_t *values, const char **problems)
{
    int64_t filled[GV_TABLES] = {0};
    for (int64_t i = 0; i < count; i++) {
        struct gv_payload payload;
        if (problems[i] || gv_index_payload(&payload, data + pieces[i].at, pieces[i].chunk.payload_bytes))
            continue;
        payload.values = values;
        for (int table = 0; table < GV_TABLES; table++) {
            payload.first[table] = first[table] + filled[table];
            payload.stride[table] = stride[table];
            filled[table] += payload.rows[table];
        }
        problems[i] = gv_decode_payload(&payload, data + pieces[i].at);
    }
}
