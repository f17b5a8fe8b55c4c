/* Plays a stored process's events to the tracer's own thinning code, on a clock of its own. thin_stored.py builds it,
 * writes its input and explains it. The chunks and definitions that result go to standard output. */
#include <stdio.h>
#include <stdlib.h>

#include "core/chunk.h"
#include "core/columns.h"
#include "core/thread.h"
#include "thin/hooks.h"

#define ROUND_NS 100000000 /* the writer wakes this often, and writes at every 9th time, or once thinned at every 18th */
#define DEVICE_COLUMNS (sizeof(struct gv_device) / 8)
#define DEVICE_ROWS 4096

struct gv_process gv_process;
_Atomic(enum gv_state) gv_state = GV_RECORDING;
int gv_counter_count;
static int64_t now_ns, unix_offset_ns, creep_ns, written_bytes, thread_count, *kinds;
static char (*names)[16];
static struct gv_thread *threads;

int played_clock(clockid_t clock, struct timespec *time) {
    int64_t time_ns = (now_ns += creep_ns) + (clock == CLOCK_REALTIME ? unix_offset_ns : 0);
    *time = (struct timespec){time_ns / 1000000000, time_ns % 1000000000};
    return 0;
}

/* What the rest of the tracer would answer. */
size_t gv_read_file(const char *path, char *text, size_t size) { return 0; }
void gv_warn(const char *format, ...) { exit(fprintf(stderr, "%s\n", format)); }
void gv_parts_count(const int64_t *roles, const int64_t *comms, size_t rows) {}
bool gv_device_can_rest(void) { return true; }
void gv_device_rest_except(int64_t from_ns, int64_t to_ns) {}
struct gv_thread *gv_thread_at(size_t index) { return (int64_t)index < thread_count ? &threads[index] : NULL; }
enum gv_kind gv_node_kind(uint32_t node, const char **name) { return *name = names[node], kinds[node]; }
int64_t gv_output_bytes(void) { return written_bytes; }
int64_t gv_output_room(void) { return INT64_MAX; }

bool gv_output_chunk(struct gv_chunk_header header, const void *payload) {
    written_bytes += sizeof header + header.payload_bytes;
    return !gv_write_chunk(1, header, payload);
}

void gv_define(struct gv_text *line) {
    gv_text_printf(line, "}\n");
    gv_output_chunk(gv_json_header(GV_CHUNK_DEFINITIONS, line->length), line->data);
}

/* An array comes after the number of its items. */
static void *read_array(size_t item_bytes, int64_t *count) {
    void *items = fread(count, sizeof *count, 1, stdin) ? malloc(*count * item_bytes + 1) : NULL;
    if (!items || fread(items, item_bytes, *count, stdin) != (size_t)*count) gv_warn("the input is cut");
    return items;
}

static void write_device_rows(const struct gv_device *rows, size_t count) {
    static int64_t values[DEVICE_COLUMNS][DEVICE_ROWS];
    static uint8_t payload[GV_TABLE_BYTES(DEVICE_COLUMNS, DEVICE_ROWS)];
    struct gv_chunk_header header = {
        .kind = gv_thinned() ? GV_CHUNK_DEVICE_WINDOW : GV_CHUNK_DEVICE, .encoding = GV_ENCODING_COLUMNS, .rows = count, .begin_ns = INT64_MAX};
    for (size_t row = 0; row < count; row++) {
        for (size_t column = 0; column < DEVICE_COLUMNS; column++) values[column][row] = ((const int64_t *)&rows[row])[column];
        header.begin_ns = gv_least(header.begin_ns, rows[row].start_ns);
        header.end_ns = gv_most(header.end_ns, rows[row].start_ns + rows[row].duration_ns);
    }
    header.payload_bytes = gv_encode_table(payload, GV_TABLE_DEVICE, (int64_t *)values, DEVICE_ROWS, DEVICE_COLUMNS, count) - payload;
    gv_output_chunk(header, payload);
    if (gv_thinned()) gv_thin_charge_window(header.payload_bytes);
}

static void hand_over_calls(struct gv_ring *ring, uint64_t slots) {
    for (uint64_t at = ring->head; at < slots; at++) {
        if (ring->slots[at].type != GV_SLOT_CALL) continue;
        if (ring->slots[at].values[1] > now_ns) return;
        ring->head = at + 1;
    }
}

int main(void) {
    int64_t count, device_count, step_count, slots[GV_MAX_THREADS], *head = read_array(8, &count), end_ns = head[1];
    gv_process.identity.start_ns = head[0], unix_offset_ns = head[2], gv_counter_count = head[3], thread_count = head[4];
    gv_process.thin_after_bytes = head[5];
    kinds = read_array(8, &count), names = read_array(sizeof *names, &count);
    int64_t *step_ends_ns = read_array(8, &step_count), steps = 0, done = 0;
    struct gv_device *device = read_array(sizeof *device, &device_count);
    threads = calloc(thread_count, sizeof *threads);
    for (int64_t i = 0; i < thread_count; i++) {
        threads[i].ring.slots = read_array(sizeof(struct gv_slot), &slots[i]);
        threads[i].ring.capacity = UINT64_C(1) << 40;
    }
    now_ns = head[0] - ROUND_NS, creep_ns = 1000;
    gv_clock_start();
    creep_ns = 0;
    for (int64_t round = 0; now_ns < end_ns; round++) {
        now_ns += ROUND_NS;
        bool ended = now_ns >= end_ns, all = ended || round % (gv_thinned() ? 18 : 9) == 0;
        for (int64_t i = 0; i < thread_count; i++) hand_over_calls(&threads[i].ring, slots[i]);
        gv_thin_calls(all, ended, ended);
        int64_t ready = done;
        while (ready < device_count && device[ready].start_ns + device[ready].duration_ns <= now_ns) ready++;
        if (ready > done && (all || ready - done > DEVICE_ROWS)) {
            size_t kept = gv_thinned() ? gv_thin_device_rows(device + done, ready - done) : (size_t)(ready - done);
            for (size_t first = 0; first < kept; first += DEVICE_ROWS) write_device_rows(device + done + first, gv_least(kept - first, DEVICE_ROWS));
            done = ready;
        }
        while (steps < step_count && step_ends_ns[steps] <= now_ns) gv_thin_step(step_ends_ns[steps++]);
        if (all) gv_thin_write();
    }
    return 0;
}
