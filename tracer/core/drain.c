/* From a thread's slots to the tables of a host chunk. */
#include "core/clock.h"
#include "core/columns.h"
#include "core/counters.h"
#include "core/output.h"
#include "core/ring.h"

/* A chunk ends once a table has this many rows: its columns then still fit in a core's cache. */
#define CHUNK_ROWS 8192
#define TYPICAL_ROW_BYTES 32
/* The 8 keeps the columns out of each other's cache sets. */
#define CALL_ROWS (CHUNK_ROWS + 8)
#define SAMPLE_ROWS (2 * CHUNK_ROWS + 8)
#define OPERATION_ROWS (CHUNK_ROWS + GV_MAX_CALL_OPERATIONS + 8)
_Static_assert(OPERATION_ROWS <= GV_MAX_COLUMN_ROWS, "the encoder must hold the longest column");

#define COLUMNS(table) (sizeof(struct gv_##table) / 8)
#define COLUMN(table, field) table[offsetof(struct gv_##table, field) / 8]

static int64_t calls[COLUMNS(calls)][CALL_ROWS];
static int64_t operations[COLUMNS(operations)][OPERATION_ROWS];
static int64_t samples[COLUMNS(samples)][SAMPLE_ROWS];
static int64_t counters[COLUMNS(counters)][CALL_ROWS];
static uint8_t payload[GV_TABLE_BYTES(COLUMNS(calls) + COLUMNS(counters), CALL_ROWS) +
                       GV_TABLE_BYTES(COLUMNS(operations), OPERATION_ROWS) + GV_TABLE_BYTES(COLUMNS(samples), SAMPLE_ROWS)];

struct rows {
    uint32_t calls, operations, samples, counters;
};

GV_INLINE void add_operation(uint32_t row, struct gv_operations operation) {
    COLUMN(operations, role)[row] = operation.role;
    COLUMN(operations, comm)[row] = operation.comm;
    COLUMN(operations, peer)[row] = operation.peer;
    COLUMN(operations, tag)[row] = operation.tag;
    COLUMN(operations, bytes)[row] = operation.bytes;
    COLUMN(operations, request_back)[row] = operation.request_back;
    COLUMN(operations, request_thread)[row] = operation.request_thread;
}

static void add_sample(const struct gv_slot *slot, uint32_t row, uint32_t call) {
    COLUMN(samples, boundary)[row] = 2 * call + slot->detail;
    COLUMN(samples, cpu)[row] = slot->small;
    COLUMN(samples, span_ns)[row] = slot->values[0];
    COLUMN(samples, cpu_ns)[row] = slot->values[1];
    COLUMN(samples, queue_ns)[row] = slot->values[2];
}

static void add_events(const struct gv_slot *slot, uint32_t row) {
    COLUMN(samples, reference_ps)[row] = gv_ticks_to_ps(slot->small);
    COLUMN(samples, chain_ps)[row] = slot->detail ? gv_ticks_to_ps(slot->detail) : 0;
    COLUMN(samples, sleeps)[row] = slot->values[0];
    COLUMN(samples, minor_faults)[row] = slot->values[1];
    COLUMN(samples, major_faults)[row] = slot->values[2];
}

static void add_counters(const struct gv_slot *slot, uint32_t row, uint32_t call) {
    COLUMN(counters, call)[row] = call;
    for (int i = 0; i < 3 && slot->detail + i < gv_counter_count; i++) counters[1 + slot->detail + i][row] = slot->values[i];
}

/* Fills the tables with the calls of one thread, and frees their slots. */
static struct rows gather(struct gv_ring *ring, uint64_t head, uint32_t most_rows, int64_t *first_enter_ns) {
    const struct gv_slot *slots = ring->slots;
    uint64_t tail = GV_LOAD(ring->tail, relaxed), mask = ring->capacity - 1;
    struct rows rows = {0};
    struct gv_clock_span span = {0};
    uint32_t operations_before = 0;
    int64_t exit_ns = ring->drained.exit_ns, comm = 0, back = 0; /* unused fields repeat the row above */
    for (bool full = false; !full && tail != head && slots[tail & mask].type != GV_SLOT_THREAD; tail++) {
        const struct gv_slot *slot = &slots[tail & mask];
        const int64_t *values = slot->values;
        __builtin_prefetch(slot + 32);
        if (slot->type == GV_SLOT_CALL) {
            /* Ticks of two cores, or two anchors, may disagree by a few ns; time never runs backwards here. */
            int64_t enter_ns = gv_tick_to_ns(&span, values[0]), return_ns = gv_tick_to_ns(&span, values[1]);
            if (GV_UNLIKELY(!exit_ns)) *first_enter_ns = exit_ns = enter_ns;
            if (enter_ns < exit_ns) enter_ns = exit_ns;
            if (return_ns < enter_ns) return_ns = enter_ns;
            COLUMN(calls, gap_ns)[rows.calls] = enter_ns - exit_ns;
            COLUMN(calls, duration_ns)[rows.calls] = return_ns - enter_ns;
            COLUMN(calls, node)[rows.calls] = slot->small;
            COLUMN(calls, operations)[rows.calls] = rows.operations - operations_before;
            COLUMN(calls, work)[rows.calls] = values[2];
            exit_ns = return_ns;
            operations_before = rows.operations;
            full = ++rows.calls >= most_rows || rows.operations >= most_rows;
        } else if (slot->type == GV_SLOT_OPERATION) {
            comm = slot->small;
            add_operation(rows.operations++, (struct gv_operations){slot->detail, comm, values[0], values[1], values[2], back, 0});
        } else if (slot->type == GV_SLOT_END) {
            back = values[1];
            add_operation(rows.operations++, (struct gv_operations){slot->detail, comm, values[0] >> 32, (int32_t)values[0],
                                                                    values[2], back, slot->small});
        } else if (slot->type == GV_SLOT_POLLS) {
            struct gv_clock_span then = gv_clock_span_at(values[2]);
            int64_t inside_ns = gv_ticks_to_ns(&then, values[1]);
            add_operation(rows.operations++, (struct gv_operations){GV_ROLE_POLLS, comm, slot->small, values[0], inside_ns, back, 0});
        } else if (slot->type == GV_SLOT_SAMPLE) {
            add_sample(slot, rows.samples++, rows.calls);
        } else if (slot->type == GV_SLOT_EVENTS) {
            add_events(slot, rows.samples - 1);
        } else {
            rows.counters += !slot->detail;
            add_counters(slot, rows.counters - 1, rows.calls);
        }
    }
    GV_STORE(ring->tail, tail, release);
    ring->drained.exit_ns = exit_ns;
    return rows;
}

static bool write_chunk(struct gv_ring *ring, uint64_t head) {
    struct gv_drained *drained = &ring->drained;
    struct gv_chunk_header header = {.kind = GV_CHUNK_HOST, .encoding = GV_ENCODING_COLUMNS, .thread = drained->thread,
                                     .begin_ns = drained->exit_ns, .first_operation = drained->operations,
                                     .previous_node = drained->node};
    /* Smaller chunks near the cap use the allowed size up. */
    int64_t fitting_rows = gv_output_room() / TYPICAL_ROW_BYTES;
    struct rows rows = gather(ring, head, fitting_rows > CHUNK_ROWS ? CHUNK_ROWS : fitting_rows < 1 ? 1 : fitting_rows, &header.begin_ns);
    drained->node = COLUMN(calls, node)[rows.calls - 1];
    drained->operations += rows.operations;
    uint8_t *end = gv_encode_table(payload, GV_TABLE_CALLS, (int64_t *)calls, CALL_ROWS, COLUMNS(calls), rows.calls);
    end = gv_encode_table(end, GV_TABLE_OPERATIONS, (int64_t *)operations, OPERATION_ROWS, COLUMNS(operations), rows.operations);
    end = gv_encode_table(end, GV_TABLE_SAMPLES, (int64_t *)samples, SAMPLE_ROWS, COLUMNS(samples), rows.samples);
    end = gv_encode_table(end, GV_TABLE_COUNTERS, (int64_t *)counters, CALL_ROWS, 1 + gv_counter_count, rows.counters);
    header.rows = rows.calls;
    header.end_ns = drained->exit_ns;
    header.payload_bytes = end - payload;
    return gv_output_chunk(header, payload);
}

void gv_drain(struct gv_ring *ring) {
    uint64_t head = GV_LOAD(ring->head, acquire), tail;
    gv_clock_anchor();
    while ((tail = GV_LOAD(ring->tail, relaxed)) != head) {
        const struct gv_slot *slot = &ring->slots[tail & (ring->capacity - 1)];
        if (slot->type == GV_SLOT_THREAD) {
            ring->drained = (struct gv_drained){.thread = slot->small};
            GV_STORE(ring->tail, tail + 1, release);
        } else if (!write_chunk(ring, head)) {
            return;
        }
    }
}
