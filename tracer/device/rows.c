/* Two buffers of device rows: sources fill one while the writer encodes the other. */
#include "device/rows.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/columns.h"
#include "core/fork.h"
#include "core/output.h"
#include "core/state.h"
#include "core/wakeup.h"
#include "device/device.h"
#include "device/hooks.h"
#include "device/operations.h"
#include "thin/hooks.h"

/* Vendors deliver in bursts: this holds a fifth of a second of graphs of the shortest kernels. Only what is used takes memory. */
#define BUFFER_ROWS (1 << 18)
#define BUFFER_SAMPLES 4096
#define CHUNK_ROWS 4096
#define STRIDE (CHUNK_ROWS + 8) /* keeps the columns out of each other's cache sets */
#define COLUMNS(table) (sizeof(struct gv_##table) / 8)
_Static_assert(BUFFER_SAMPLES <= CHUNK_ROWS, "one chunk takes all samples");

static struct buffer {
    size_t row_count, sample_count;
    struct gv_device_samples samples[BUFFER_SAMPLES];
    struct gv_device rows[BUFFER_ROWS];
} *buffers, *filling;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t lost, unfinished;
_Atomic bool gv_device_ending;

GV_HELD_AT_FORK(lock);

GV_AFTER_FORK {
    for (int i = 0; buffers && i < 2; i++) buffers[i].row_count = buffers[i].sample_count = 0;
    lost = unfinished = 0;
}

void gv_device_lost(uint64_t count) { lost += count; }

void gv_device_unfinished(uint64_t count) {
    lost += count;
    if (gv_device_ending) unfinished += count;
}

uint64_t gv_device_lost_count(void) { return lost; }

void gv_device_describe(struct gv_text *status) {
    if (unfinished) gv_text_printf(status, ",\"unfinished_device_records\":%" PRIu64, unfinished);
    gv_describe_operations(status);
}

static bool allocated(void) {
    if (!buffers) filling = buffers = calloc(2, sizeof *buffers);
    return buffers;
}

void gv_add_device_row(const struct gv_device *row) {
    pthread_mutex_lock(&lock);
    size_t index = allocated() ? filling->row_count : BUFFER_ROWS;
    if (index < BUFFER_ROWS) filling->rows[filling->row_count++] = *row;
    pthread_mutex_unlock(&lock);
    if (index == BUFFER_ROWS) gv_device_lost(!row->grouped);
    if (index == CHUNK_ROWS) gv_writer_wake();
}

void gv_device_sample(int32_t device, int64_t core_mhz, int64_t memory_mhz, uint64_t throttle_reasons) {
    if (!gv_tracing()) return;
    struct gv_device_samples sample = {gv_clock_ns(CLOCK_MONOTONIC), device, core_mhz, memory_mhz, throttle_reasons};
    pthread_mutex_lock(&lock);
    if (allocated() && filling->sample_count < BUFFER_SAMPLES) filling->samples[filling->sample_count++] = sample;
    pthread_mutex_unlock(&lock);
}

static void convert_launch_times(struct gv_device *row, struct gv_clock_span *span) {
    if (!row->launch_node) {
        row->launch_enter_ns = row->launch_exit_ns = 0;
        return;
    }
    row->launch_enter_ns = row->start_ns - gv_tick_to_ns(span, row->launch_enter_ns);
    row->launch_exit_ns = row->launch_exit_ns ? row->start_ns - gv_tick_to_ns(span, row->launch_exit_ns) : -row->duration_ns - 1;
}

/* Leaves out the last `unused` columns. */
static uint8_t *encode(uint8_t *out, enum gv_table table, const void *rows, size_t columns, size_t unused, size_t count) {
    static int64_t values[COLUMNS(device)][STRIDE];
    for (size_t row = 0; row < count; row++)
        for (size_t column = 0; column < columns; column++) values[column][row] = ((const int64_t *)rows)[row * columns + column];
    return gv_encode_table(out, table, (int64_t *)values, STRIDE, columns - unused, count);
}

static void cover(struct gv_chunk_header *header, int64_t begin_ns, int64_t end_ns) {
    if (begin_ns < header->begin_ns) header->begin_ns = begin_ns;
    if (end_ns > header->end_ns) header->end_ns = end_ns;
}

static void write_chunk(enum gv_chunk_kind kind, const struct gv_device *rows, size_t row_count, const struct gv_device_samples *samples,
                        size_t sample_count) {
    if (!row_count && !sample_count) return;
    static uint8_t payload[GV_TABLE_BYTES(COLUMNS(device), STRIDE) + GV_TABLE_BYTES(COLUMNS(device_samples), STRIDE)];
    struct gv_chunk_header header = {
        .kind = kind, .encoding = GV_ENCODING_COLUMNS, .rows = row_count, .begin_ns = INT64_MAX, .end_ns = INT64_MIN};
    for (const struct gv_device *row = rows; row < rows + row_count; row++) cover(&header, row->start_ns, row->start_ns + row->duration_ns);
    for (size_t i = 0; i < sample_count; i++) cover(&header, samples[i].time_ns, samples[i].time_ns);
    uint8_t *end = encode(payload, GV_TABLE_DEVICE, rows, COLUMNS(device), kind != GV_CHUNK_DEVICE_WINDOW, row_count);
    end = encode(end, GV_TABLE_DEVICE_SAMPLES, samples, COLUMNS(device_samples), 0, sample_count);
    header.payload_bytes = end - payload;
    gv_output_chunk(header, payload);
}

static void write_rows(enum gv_chunk_kind kind, const struct gv_device *rows, size_t row_count, const struct gv_device_samples *samples,
                       size_t sample_count) {
    size_t first = 0;
    do {
        size_t count = row_count - first < CHUNK_ROWS ? row_count - first : CHUNK_ROWS;
        /* Near the cap, smaller chunks use the allowed size up. */
        int64_t fitting_rows = gv_output_room() / (int64_t)sizeof *rows + 1;
        if (fitting_rows > 0 && count > (size_t)fitting_rows) count = fitting_rows;
        write_chunk(kind, rows + first, count, samples, first ? 0 : sample_count);
        first += count;
    } while (first < row_count);
}

void gv_device_drain(bool all) {
    pthread_mutex_lock(&lock);
    struct buffer *full = filling;
    bool due = full && (all ? full->row_count || full->sample_count : full->row_count > CHUNK_ROWS);
    if (due) filling = &buffers[full == buffers];
    pthread_mutex_unlock(&lock);
    if (!due) return;
    gv_clock_anchor();
    struct gv_clock_span span = {0};
    for (size_t i = 0; i < full->row_count; i++) convert_launch_times(&full->rows[i], &span);
    write_rows(GV_CHUNK_DEVICE, full->rows, gv_thinned() ? 0 : full->row_count, full->samples, full->sample_count);
    if (gv_thinned()) {
        size_t kept = gv_thin_device_rows(full->rows, full->row_count);
        int64_t before_bytes = gv_output_bytes();
        write_rows(GV_CHUNK_DEVICE_WINDOW, full->rows, kept, NULL, 0);
        gv_thin_charge_window(gv_output_bytes() - before_bytes);
    }
    full->row_count = full->sample_count = 0;
}
