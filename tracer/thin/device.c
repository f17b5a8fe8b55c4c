#include "thin/device.h"

#include <inttypes.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "device/hooks.h"
#include "thin/follower.h"
#include "thin/hooks.h"
#include "thin/passes.h"
#include "thin/windows.h"

#define WINDOW_ROWS 2048
#define MOST_WINDOW_ROWS 16384 /* rows come in no order, so a window that is cut here has holes, and the analysis leaves it out */
#define SHORTEST_WINDOW_NS 20000000
#define LONGEST_WINDOW_NS 350000000 /* a plan is made up to one mark ahead, and the writer may be late for that */
#define REMEMBERED_WINDOWS 16       /* an operation's record comes when it has finished */
#define SAME_MARK_NS 10000000
/* Tracing costs up to 3 us for each operation. It rests after two batches of this many rows, which take two seconds at most. */
#define DENSE_ROWS 2000
#define ROWS_FOR_A_RATE 64
#define LONGEST_UNSEEN_NS 2500000000LL /* a little more than lies between two batches */

static struct {
    struct window {
        int64_t from_ns, to_ns, rows;
    } windows[REMEMBERED_WINDOWS];
    size_t count;
    int64_t length_ns, rested_ns, rested_tick, progress_count, progress_ns;
    bool seen, was_dense;
} self;

GV_AFTER_FORK { self = (__typeof__(self)){0}; }

int64_t gv_rested_tick(void) { return self.rested_ns ? self.rested_tick : INT64_MAX; }

static struct window *newest(void) { return &self.windows[self.count % REMEMBERED_WINDOWS]; }

static void plan(int64_t from_ns, int64_t to_ns) {
    if (newest()->from_ns <= gv_clock_ns(CLOCK_MONOTONIC)) self.count++;
    *newest() = (struct window){from_ns, to_ns, 0};
    if (self.rested_ns) gv_device_rest_except(from_ns, to_ns);
}

void gv_plan_device_window(int64_t end_ns) {
    bool is_open = newest()->from_ns <= gv_clock_ns(CLOCK_MONOTONIC) && gv_clock_ns(CLOCK_MONOTONIC) < newest()->to_ns;
    if (self.seen && !is_open) plan(end_ns - (self.length_ns ? self.length_ns : LONGEST_WINDOW_NS), end_ns);
}

void gv_probe_device(int64_t now_ns) {
    if (self.rested_ns) plan(now_ns, now_ns + LONGEST_WINDOW_NS);
}

bool gv_device_window_ends_at(int64_t time_ns) { return time_ns > newest()->to_ns - SAME_MARK_NS && time_ns < newest()->to_ns + SAME_MARK_NS; }

static bool goes_into_window(int64_t launch_ns) {
    for (struct window *window = self.windows; window < self.windows + REMEMBERED_WINDOWS; window++)
        if (launch_ns >= window->from_ns && launch_ns < window->to_ns) return window->rows++ < MOST_WINDOW_ROWS;
    return false;
}

static void begin_rest(void) {
    self.rested_ns = gv_clock_ns(CLOCK_MONOTONIC);
    self.rested_tick = gv_ticks();
    gv_flush_edges(INT64_MAX); /* the edges through launches end here, so beats and paces are found anew */
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\",\"rested_ns\":%" PRId64, self.rested_ns);
    gv_define(&line);
    gv_device_rest_except(newest()->from_ns, newest()->to_ns);
}

/* A program that only launches would seem to hang while tracing rests, and its steps could not be timed. */
static bool shows_its_pace(void) {
    int64_t count = gv_summed_calls() + gv_marked_steps(), before_ns = self.progress_ns;
    if (count == self.progress_count) return false;
    self.progress_count = count;
    self.progress_ns = gv_clock_ns(CLOCK_MONOTONIC);
    return self.progress_ns - before_ns < LONGEST_UNSEEN_NS;
}

static void note_rate(size_t count, int64_t span_ns) {
    self.seen |= count > 0;
    if (count >= ROWS_FOR_A_RATE) self.length_ns = gv_least(gv_most(span_ns / (int64_t)count * WINDOW_ROWS, SHORTEST_WINDOW_NS), LONGEST_WINDOW_NS);
    if (shows_its_pace() && count >= DENSE_ROWS && self.was_dense && !self.rested_ns && gv_device_can_rest()) begin_rest();
    self.was_dense = count >= DENSE_ROWS;
}

size_t gv_thin_device_rows(struct gv_device *rows, size_t count) {
    size_t kept = 0;
    int64_t first_ns = INT64_MAX, last_ns = 0;
    for (const struct gv_device *row = rows; row < rows + count; row++) {
        int64_t launch_ns = row->start_ns - row->launch_enter_ns;
        first_ns = gv_least(first_ns, launch_ns), last_ns = gv_most(last_ns, launch_ns);
        /* Once tracing rests, only the operations in windows are known, and their sums would mislead. */
        if (!self.rested_ns || launch_ns < self.rested_ns) {
            gv_count(GV_TOTAL_DEVICE, row->launch_node, row->node, 0, row->bytes);
            uint64_t key = gv_edge_key(GV_DEVICE_THREAD, row->launch_node, row->node);
            struct gv_edge *edge = row->grouped ? NULL : gv_begin_pass(key, 0, row->duration_ns, row->start_ns + row->duration_ns);
            if (edge) gv_end_pass(edge, GV_OTHER_SHARE_NS);
        }
        if (goes_into_window(launch_ns)) rows[kept++] = *row;
    }
    /* A batch that holds parts of two windows tells no rate. */
    if (!self.rested_ns || last_ns - first_ns <= LONGEST_WINDOW_NS) note_rate(count, last_ns - first_ns);
    return kept;
}
