/* Reads many chunks at once into a block, with the job's numbers and Unix times. */
#include "common.h"

#define SHORT_PAYLOAD_BYTES 65536
#define CACHE_LINE_BYTES 64

/* One rank's part of `struct sources`. */
struct source {
    int64_t rank, unix_offset_ns, last_node, last_comm;
    const int64_t *node, *comm, *comm_shape, *counter;
};

static void copy(int64_t *target, const int64_t *values, int64_t rows) { memcpy(target, values, 8 * rows); }

static void append_calls(struct calls *given, struct source source, const struct gv_payload *payload,
                         const struct gv_chunk *chunk, struct mark from, struct mark to, int64_t *row_of)
{
    const struct calls calls = *given; /* a copy, which the compiler knows that no store changes */
    const int64_t *gap_ns = CALLS(payload, gap_ns) + from.call, *duration_ns = CALLS(payload, duration_ns) + from.call;
    const int64_t *node = CALLS(payload, node) + from.call, rows = to.call - from.call;
    int64_t now_ns = from.time_ns + source.unix_offset_ns;
    for (int64_t i = 0, row = calls.rows; i < rows; i++, row++) {
        calls.node[row] = source.node[node[i]];
        calls.enter_ns[row] = now_ns += gap_ns[i];
        calls.exit_ns[row] = now_ns += duration_ns[i];
    }
    for (int64_t i = 0; i < rows; i++)
        row_of[from.call + i] = calls.rows + i;
    calls.previous[calls.rows] = source.node[from.call ? node[-1] : chunk->previous_node];
    copy(calls.previous + calls.rows + 1, calls.node + calls.rows, rows - 1);
    copy(calls.gap_ns + calls.rows, gap_ns, rows);
    copy(calls.work + calls.rows, CALLS(payload, work) + from.call, rows);
    given->rows += rows;
}

/* The same for the calls that are not LEFT_OUT in `row_of`, and those whose node is always kept. */
static void append_some_calls(struct block *block, struct source source, const struct gv_payload *payload,
                              const struct gv_chunk *chunk, struct mark from, struct mark to, int64_t *row_of)
{
    const struct calls calls = *block->calls;
    const int64_t *gap_ns = CALLS(payload, gap_ns), *duration_ns = CALLS(payload, duration_ns);
    const int64_t *node = CALLS(payload, node);
    const bool *always_kept = block->always_kept;
    int64_t now_ns = from.time_ns + source.unix_offset_ns, row = calls.rows;
    for (int64_t i = from.call; i < to.call; i++) {
        now_ns += gap_ns[i] + duration_ns[i];
        if (row_of[i] == LEFT_OUT && !always_kept[source.node[node[i]]])
            continue;
        calls.node[row] = source.node[node[i]];
        calls.previous[row] = source.node[i ? node[i - 1] : chunk->previous_node];
        calls.gap_ns[row] = gap_ns[i];
        calls.enter_ns[row] = now_ns - duration_ns[i];
        calls.exit_ns[row] = now_ns;
        calls.work[row] = CALLS(payload, work)[i];
        row_of[i] = row++;
    }
    block->calls->rows = row;
}

/* Says how large a call's arguments were, in pairs of octaves. */
static inline int64_t argument_of(int64_t comm_shape, int64_t bytes)
{
    return comm_shape * 0x9fb21c651e98df25 + (bytes ? 64 - __builtin_clzll(bytes) : 0) / 2 * 0xd6e8feb86659fd93;
}

/* Turns the operations into transfers. Nearly every request ends in the chunk that posts it. The ends of the others
 * stay operations, as do the counts of polls and of lost calls. */
static void append_operations(struct block *block, const int64_t *row_of, struct source source,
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
    const int64_t *ordinal = OPERATIONS(payload, ordinal);
    int64_t row = transfers.rows, *arguments = block->arguments;
    for (int64_t end = from.operation, own = from.call; own < to.call; own++) {
        const int64_t call = row_of[own], first = end;
        end += counts[own];
        for (int64_t i = first; call != LEFT_OUT && i < end; i++) {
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
                transfers.ordinal[row] = ordinal[i];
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
    }
    for (int64_t i = transfers.rows; i < row; i++)
        transfers.rank[i] = source.rank;
    memset(transfers.key + transfers.rows, UNMATCHED, 8 * (row - transfers.rows));
    block->transfers->rows = row;
}

static void append_samples(struct block *block, const int64_t *row_of, const struct gv_payload *payload, struct mark from,
                           struct mark to)
{
    struct samples *samples = block->samples;
    const int64_t *boundary = SAMPLES(payload, boundary), rows = payload->rows[GV_TABLE_SAMPLES];
    for (int64_t first = 0, end = 0; first < rows; first = end + 1) { /* a sound chunk has one run */
        int64_t row = samples->rows;
        for (end = first; end < rows && row < block->sample_room; end++, row++) {
            if (boundary[end] >> 1 < from.call || boundary[end] >> 1 >= to.call)
                break;
            samples->call[row] = row_of[boundary[end] >> 1];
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

static void append_counters(struct block *block, const int64_t *row_of, struct source source,
                            const struct gv_payload *payload, struct mark from, struct mark to)
{
    const int64_t rows = payload->rows[GV_TABLE_COUNTERS];
    const int64_t *call = COUNTERS(payload, call), *values = COUNTERS(payload, value);
    for (int64_t i = 0; i < rows && block->counter_rows < block->counter_room; i++) {
        if (call[i] < from.call || call[i] >= to.call || row_of[call[i]] == LEFT_OUT)
            continue;
        int64_t *cell = block->counters + block->counter_rows++;
        *cell = row_of[call[i]];
        for (int64_t name = 0; name < block->counter_names; name++)
            *(cell += block->counter_room) = source.counter[name] < 0 ? -1 : values[source.counter[name] * rows + i];
    }
}

/* `row_of` is scratch, for the block's row of each of the chunk's calls. */
static void append(struct block *block, struct source source, const struct gv_payload *payload,
                   const struct gv_chunk *chunk, struct mark from, struct mark to, int64_t *row_of)
{
    int64_t calls = to.call - from.call, operations = to.operation - from.operation;
    if (calls <= 0 || block->calls->rows + calls > block->call_room ||
        block->transfers->rows + operations > block->transfer_room ||
        block->operations->rows + operations > block->operation_room)
        return;
    const int64_t first = block->calls->rows;
    if (block->circle_of) {
        choose_outward(block, source.rank, payload, from, to, row_of);
        append_some_calls(block, source, payload, chunk, from, to, row_of);
    } else
        append_calls(block->calls, source, payload, chunk, from, to, row_of);
    int32_t *ranks = block->calls->rank, *threads = block->calls->thread;
    for (int64_t row = first, end = block->calls->rows; row < end; row++) {
        ranks[row] = source.rank;
        threads[row] = chunk->thread & INT32_MAX;
    }
    append_operations(block, row_of, source, payload, chunk, from, to);
    append_samples(block, row_of, payload, from, to);
    append_counters(block, row_of, source, payload, from, to);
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

/* Checks and measures these pieces. The routines that read them pass over one that has a problem, and note the problems
 * that they find. */
void gv_survey(const struct batch *batch, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++) {
        struct piece *piece = &batch->pieces[i];
        const char *bytes = batch->data + piece->at;
        struct gv_payload payload;
        piece->checked = piece->checked || gv_crc32(bytes, piece->chunk.payload_bytes) == piece->chunk.payload_crc;
        if (!piece->checked)
            batch->problems[i] = "a chunk's checksum is wrong";
        else if (piece->chunk.encoding != GV_ENCODING_COLUMNS)
            batch->problems[i] = "a chunk has an unknown encoding";
        else if (!(batch->problems[i] = gv_index_payload(&payload, bytes, piece->chunk.payload_bytes))) {
            copy(batch->rows + i * GV_TABLES, payload.rows, GV_TABLES);
            batch->words[i] = payload.words;
        }
    }
}

/* Each of a short payload's headers says where the next one lies, so they would come from memory one by one. */
static void fetch_early(const char *bytes, int64_t count)
{
    for (int64_t at = 0; count <= SHORT_PAYLOAD_BYTES && at < count; at += CACHE_LINE_BYTES)
        __builtin_prefetch(bytes + at, 0, 2);
}

/* `ahead` gets the later calls that begin within `ahead_ns` of the cut, as far as it has room. `scratch` holds the words
 * of any piece, and one more for each of its calls. */
void gv_read_host(const struct batch *batch, const struct sources *sources, int64_t *scratch, struct block *block,
                  struct block *ahead, int64_t ahead_ns)
{
    const char *data = batch->data, **problems = batch->problems;
    for (int64_t i = 0; i < batch->count; i++) {
        const struct piece *piece = &batch->pieces[i];
        const struct gv_chunk *chunk = &piece->chunk;
        const struct source source = source_of(sources, piece->rank, block->counter_names);
        struct gv_payload payload;
        fetch_early(data + piece->at, chunk->payload_bytes);
        if (problems[i] || gv_index_payload(&payload, data + piece->at, chunk->payload_bytes))
            continue;
        payload.values = scratch;
        problems[i] = gv_decode_payload(&payload, data + piece->at)
                          ?: gv_check_host(&payload, chunk, source.last_node, source.last_comm);
        if (problems[i])
            continue;
        struct mark from = mark_at(&payload, chunk, (struct mark){.time_ns = chunk->begin_ns}, piece->done_ns, false);
        struct mark to = mark_at(&payload, chunk, from, piece->cut_ns, false);
        struct mark beyond = mark_at(&payload, chunk, to, piece->cut_ns + ahead_ns, true);
        append(block, source, &payload, chunk, from, to, scratch + payload.words);
        append(ahead, source, &payload, chunk, to, beyond, scratch + payload.words);
    }
}

/* Decodes the pieces' tables one below the other. By table, `first` and `stride` place its columns in `values`. */
void gv_read_tables(const struct batch *batch, const int64_t *first, const int64_t *stride, int64_t *values)
{
    const char *data = batch->data, **problems = batch->problems;
    const struct piece *pieces = batch->pieces;
    int64_t filled[GV_TABLES] = {0};
    for (int64_t i = 0; i < batch->count; i++) {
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
