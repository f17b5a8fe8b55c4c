/* From a thread's slots to the tables of a host chunk. */
#include "core/clock.h"
#include "core/columns.h"
#include "core/comms.h"
#include "core/counters.h"
#include "core/latency.h"
#include "core/output.h"
#include "core/parts.h"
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
#define COLUMN(table, field) tables.table[offsetof(struct gv_##table, field) / 8]

/* One object, so that one register reaches every column. */
static struct {
    int64_t calls[COLUMNS(calls)][CALL_ROWS];
    int64_t operations[COLUMNS(operations)][OPERATION_ROWS];
    int64_t samples[COLUMNS(samples)][SAMPLE_ROWS];
    int64_t counters[COLUMNS(counters)][CALL_ROWS];
} tables;
static uint8_t payload[GV_TABLE_BYTES(COLUMNS(calls) + COLUMNS(counters), CALL_ROWS) +
                       GV_TABLE_BYTES(COLUMNS(operations), OPERATION_ROWS) + GV_TABLE_BYTES(COLUMNS(samples), SAMPLE_ROWS)];

struct rows {
    size_t calls, operations, samples, counters;
};

/* What one slot leaves for the next. */
struct progress {
    struct rows rows;
    size_t operations_before; /* the current call's */
    int64_t exit_ns;
    int64_t comm, back; /* fields that an operation does not use repeat the row above */
    struct gv_clock_span span;
};

GV_INLINE void add_operation(size_t row, struct gv_operations operation) {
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
    COLUMN(samples, major_faults)[row] = gv_major_faults_of(slot);
    COLUMN(samples, memory_ps)[row] = gv_ticks_to_ps(gv_memory_ticks_of(slot)) / GV_LATENCY_LOADS;
}

static void add_counters(const struct gv_slot *slot, uint32_t row, uint32_t call) {
    COLUMN(counters, call)[row] = call;
    for (int i = 0; i < 3 && slot->detail + i < gv_counter_count; i++) tables.counters[1 + slot->detail + i][row] = slot->values[i];
}

GV_INLINE void add_call(struct progress *at, const struct gv_slot *slot, int64_t enter_ns, int64_t return_ns) {
    size_t row = at->rows.calls++;
    COLUMN(calls, gap_ns)[row] = enter_ns - at->exit_ns;
    COLUMN(calls, duration_ns)[row] = return_ns - enter_ns;
    COLUMN(calls, node)[row] = slot->small;
    COLUMN(calls, operations)[row] = at->rows.operations - at->operations_before;
    COLUMN(calls, work)[row] = slot->values[2];
    at->exit_ns = return_ns;
    at->operations_before = at->rows.operations;
}

GV_INLINE void add_begin(struct progress *at, const struct gv_slot *slot) {
    const int64_t *values = slot->values;
    at->comm = slot->small;
    add_operation(at->rows.operations++, (struct gv_operations){slot->detail, at->comm, values[0], values[1], values[2], at->back, 0, 0});
}

GV_INLINE void add_end(struct progress *at, const struct gv_slot *slot) {
    const int64_t *values = slot->values;
    at->back = values[1];
    add_operation(at->rows.operations++,
                  (struct gv_operations){slot->detail, at->comm, values[0] >> 32, (int32_t)values[0], values[2], at->back, slot->small, 0});
}

/* Takes slots up to `stop`, or up to the first one that needs more care. It calls nothing, and so keeps all in registers. */
__attribute__((noinline)) static const struct gv_slot *add_ordinary(struct progress *progress, const struct gv_slot *slot,
                                                                    const struct gv_slot *stop) {
    struct progress at = *progress;
    uint64_t span_ticks = at.span.last_tick - at.span.first_tick;
    for (; slot < stop; slot++) {
        __builtin_prefetch(slot + 32);
        if (slot->type == GV_SLOT_CALL) {
            uint64_t enter = slot->values[0] - at.span.first_tick, exit = slot->values[1] - at.span.first_tick;
            if (GV_UNLIKELY(enter > exit || exit > span_ticks)) break;
            int64_t enter_ns = at.span.first_ns + gv_ticks_to_ns(&at.span, enter);
            if (GV_UNLIKELY(enter_ns < at.exit_ns)) break;
            add_call(&at, slot, enter_ns, at.span.first_ns + gv_ticks_to_ns(&at.span, exit));
        } else if (slot->type == GV_SLOT_OPERATION) {
            add_begin(&at, slot);
        } else if (slot->type == GV_SLOT_END) {
            add_end(&at, slot);
        } else {
            break;
        }
    }
    *progress = at;
    return slot;
}

static void add_any(struct progress *at, const struct gv_slot *slot, int64_t *first_enter_ns) {
    const int64_t *values = slot->values;
    struct rows *rows = &at->rows;
    if (slot->type == GV_SLOT_CALL) {
        /* Ticks of two cores, or two anchors, may disagree by a few ns; time never runs backwards here. */
        int64_t enter_ns = gv_most(gv_tick_to_ns(&at->span, values[0]), at->exit_ns);
        if (!at->exit_ns) *first_enter_ns = at->exit_ns = enter_ns;
        add_call(at, slot, enter_ns, gv_most(gv_tick_to_ns(&at->span, values[1]), enter_ns));
    } else if (slot->type == GV_SLOT_OPERATION) {
        add_begin(at, slot);
    } else if (slot->type == GV_SLOT_END) {
        add_end(at, slot);
    } else if (slot->type == GV_SLOT_POLLS) {
        struct gv_clock_span then = gv_clock_span_at(values[2]);
        int64_t inside_ns = gv_ticks_to_ns(&then, values[1]);
        add_operation(rows->operations++, (struct gv_operations){GV_ROLE_POLLS, at->comm, slot->small, values[0], inside_ns, at->back, 0, 0});
    } else if (slot->type == GV_SLOT_SAMPLE) {
        add_sample(slot, rows->samples++, rows->calls);
    } else if (slot->type == GV_SLOT_EVENTS) {
        add_events(slot, rows->samples - 1);
    } else {
        rows->counters += !slot->detail;
        add_counters(slot, rows->counters - 1, rows->calls);
    }
}

/* Fills the tables with the calls of one thread, and frees their slots. */
static struct rows gather(struct gv_ring *ring, uint64_t head, int64_t most_rows, int64_t *first_enter_ns) {
    uint64_t tail = GV_LOAD(ring->tail, relaxed), mask = ring->capacity - 1;
    struct progress at = {.exit_ns = ring->drained.exit_ns};
    while (tail != head && ring->slots[tail & mask].type != GV_SLOT_THREAD) {
        const struct gv_slot *slot = &ring->slots[tail++ & mask];
        add_any(&at, slot, first_enter_ns);
        int64_t free_rows = most_rows - gv_most(at.rows.calls, at.rows.operations);
        if (slot->type == GV_SLOT_CALL && free_rows <= 0) break;
        /* A slot adds at most one row, so these neither fill the chunk nor pass the buffer's end. */
        int64_t count = gv_least(gv_least(head - tail, ring->capacity - (tail & mask)), free_rows - 1);
        slot = &ring->slots[tail & mask];
        if (count > 0) tail += add_ordinary(&at, slot, slot + count) - slot;
    }
    GV_STORE(ring->tail, tail, release);
    ring->drained.exit_ns = at.exit_ns;
    return at.rows;
}

/* Adds the ordinals, and the communicators' lasting ids. An operation without an ordinal repeats the row above. */
static void complete_window(size_t rows, int64_t first, const int64_t *ordinals, size_t count) {
    int64_t ordinal = 0;
    for (size_t row = 0; row < rows; row++) {
        if (ordinals[(first + row) % count]) ordinal = ordinals[(first + row) % count];
        int64_t comm = COLUMN(operations, comm)[row];
        COLUMN(operations, comm)[row] = gv_comm_in_file(comm);
        COLUMN(operations, ordinal)[row] = comm && !COLUMN(operations, comm)[row] ? -1 : ordinal;
    }
}

/* With `ordinals`, the chunk is a window's. */
static bool write_chunk(struct gv_ring *ring, uint64_t head, const int64_t *ordinals, size_t count) {
    struct gv_drained *drained = &ring->drained;
    struct gv_chunk_header header = {.kind = ordinals ? GV_CHUNK_HOST_WINDOW : GV_CHUNK_HOST, .encoding = GV_ENCODING_COLUMNS,
                                     .thread = drained->thread, .begin_ns = drained->exit_ns, .first_operation = drained->operations,
                                     .previous_node = drained->node};
    /* Smaller chunks near the cap use the allowed size up. */
    int64_t fitting_rows = gv_output_room() / TYPICAL_ROW_BYTES;
    struct rows rows = gather(ring, head, fitting_rows > CHUNK_ROWS ? CHUNK_ROWS : fitting_rows < 1 ? 1 : fitting_rows, &header.begin_ns);
    drained->node = COLUMN(calls, node)[rows.calls - 1];
    if (ordinals) complete_window(rows.operations, drained->operations, ordinals, count);
    drained->operations += rows.operations;
    uint8_t *end = gv_encode_table(payload, GV_TABLE_CALLS, (int64_t *)tables.calls, CALL_ROWS, COLUMNS(calls), rows.calls);
    end = gv_encode_table(end, GV_TABLE_OPERATIONS, (int64_t *)tables.operations, OPERATION_ROWS, COLUMNS(operations) - !ordinals, rows.operations);
    end = gv_encode_table(end, GV_TABLE_SAMPLES, (int64_t *)tables.samples, SAMPLE_ROWS, COLUMNS(samples), rows.samples);
    end = gv_encode_table(end, GV_TABLE_COUNTERS, (int64_t *)tables.counters, CALL_ROWS, 1 + gv_counter_count, rows.counters);
    header.rows = rows.calls;
    header.end_ns = drained->exit_ns;
    header.payload_bytes = end - payload;
    if (!gv_output_chunk(header, payload)) return false;
    gv_parts_count(COLUMN(operations, role), COLUMN(operations, comm), rows.operations);
    return true;
}

void gv_drain_window(struct gv_ring *ring, uint64_t head, const int64_t *ordinals, size_t count) {
    while (GV_LOAD(ring->tail, relaxed) != head && write_chunk(ring, head, ordinals, count)) continue;
}

void gv_drain(struct gv_ring *ring, uint64_t head) {
    uint64_t tail;
    gv_clock_anchor();
    while ((tail = GV_LOAD(ring->tail, relaxed)) != head) {
        const struct gv_slot *slot = &ring->slots[tail & (ring->capacity - 1)];
        if (slot->type == GV_SLOT_THREAD) {
            ring->drained = (struct gv_drained){.thread = slot->small};
            GV_STORE(ring->tail, tail + 1, release);
        } else if (!write_chunk(ring, head, NULL, 0)) {
            return;
        }
    }
}
