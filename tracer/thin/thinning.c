#include <inttypes.h>

#include "core/definitions.h"
#include "core/fork.h"
#include "core/output.h"
#include "core/thread.h"
#include "thin/beats.h"
#include "thin/channels.h"
#include "thin/device.h"
#include "thin/follower.h"
#include "thin/hooks.h"
#include "thin/sums.h"
#include "thin/windows.h"

/* Every edge gets a row this often, or with many edges more seldom. */
#define FLUSH_NS 10000000000LL
#define FLUSH_NS_PER_EDGE 100000000LL
#define LONGEST_FLUSH_NS 120000000000LL
#define STALL_NS 1000000000LL
#define MOST_LATE_MARKS 8
#define LOOKS_PER_MARK 32 /* for the end of a pause, which a window must reach back to */
#define LOOK_NS (GV_MARK_NS / LOOKS_PER_MARK)
#define EARLY_ROWS_PER_MARK 2 /* 0.4 MB an hour */
/* Where --max-size or the disk leaves little room, half of it is kept for the thinned trace. Less than this gains nothing. */
#define LEAST_ROOM_BYTES (4 << 20)

static struct {
    int64_t next_look, still_ns, flushed_ns, longest_stall_ns, stalled_at_ns;
    bool flush_due;
} self;

GV_AFTER_FORK {
    self = (__typeof__(self)){0};
    gv_process.thinned = false;
}

static int64_t unix_offset_ns(void) { return gv_clock_ns(CLOCK_REALTIME) - gv_clock_ns(CLOCK_MONOTONIC); }

static bool is_due(void) {
    int64_t bytes = gv_output_bytes();
    return bytes >= gv_process.thin_after_bytes || (bytes >= LEAST_ROOM_BYTES && bytes >= gv_output_room());
}

/* The sums go on where the host chunks end. */
static void begin(int64_t now_ns) {
    struct gv_follower *follower;
    int64_t from_ns = gv_process.identity.start_ns;
    for (size_t i = 0; (follower = gv_follower_at(i)); i++) {
        const struct gv_drained *drained = &follower->ring->drained;
        follower->node = drained->node;
        follower->exit_ns = follower->progress_ns = drained->exit_ns;
        follower->unwritten = follower->position;
        gv_start_slices(&follower->slicer, follower->thread, drained->exit_ns);
        from_ns = gv_most(from_ns, drained->exit_ns);
    }
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\",\"thinned_ns\":%" PRId64, from_ns);
    gv_define(&line);
    gv_start_windows();
    self.flushed_ns = now_ns;
    self.next_look = (now_ns + unix_offset_ns()) / LOOK_NS + 1;
    gv_process.thinned = true;
}

/* The latest return from any call, or from any but a poll. */
static int64_t latest_ns(bool with_polls) {
    struct gv_follower *follower;
    int64_t time_ns = gv_process.identity.start_ns;
    for (size_t i = 0; (follower = gv_follower_at(i)); i++) time_ns = gv_most(time_ns, with_polls ? follower->exit_ns : follower->progress_ns);
    return time_ns;
}

static void pass_marks(int64_t now_ns, int64_t now_tick) {
    int64_t offset_ns = unix_offset_ns(), last = (now_ns + offset_ns) / LOOK_NS;
    /* The process may have been stopped, or the time of day set. */
    if (self.next_look < last - MOST_LATE_MARKS * LOOKS_PER_MARK || self.next_look > last + 1) self.next_look = last - last % LOOKS_PER_MARK;
    for (; self.next_look <= last; self.next_look++) {
        int64_t look_ns = self.next_look * LOOK_NS - offset_ns, pause_ns = self.still_ns;
        gv_follow_until(now_tick - gv_ticks_in(now_ns - look_ns));
        self.still_ns = look_ns - latest_ns(false);
        if (pause_ns < GV_BEAT_NS && self.still_ns >= GV_BEAT_NS) gv_flush_beats();
        if (self.still_ns < pause_ns) gv_end_pause(pause_ns);
        if (self.next_look % LOOKS_PER_MARK) continue;
        gv_allow_early_passes(EARLY_ROWS_PER_MARK);
        gv_pass_mark(look_ns, self.next_look / LOOKS_PER_MARK, gv_choose_beats());
    }
}

bool gv_thin_stands_still(int64_t now_ns) { return now_ns - latest_ns(false) >= STALL_NS / 2; }

/* True once in a stall that may be a hang. Stalls that the program has been seen to get over are no sign of one. */
static bool has_begun_to_stall(int64_t now_ns) {
    int64_t progress_ns = latest_ns(false), stall_ns = now_ns - progress_ns;
    if (progress_ns == self.stalled_at_ns || stall_ns < gv_most(STALL_NS, 2 * self.longest_stall_ns)) return false;
    self.stalled_at_ns = progress_ns;
    self.longest_stall_ns = stall_ns;
    return true;
}

static void flush_all(int64_t now_ns) {
    gv_flush_edges(self.flushed_ns - FLUSH_NS);
    gv_flush_totals(latest_ns(true));
    self.flushed_ns = now_ns;
}

static void thin(bool all, bool flushing, bool ended, int64_t now_ns, int64_t now_tick) {
    pass_marks(now_ns, now_tick);
    gv_follow_until(flushing ? INT64_MAX : now_tick);
    bool urgent = flushing || has_begun_to_stall(now_ns);
    if (urgent) gv_write_window();
    if (urgent && !flushing) gv_probe_device(now_ns);
    if (ended) gv_count_open_requests(true);
    int64_t period_ns = gv_least(gv_most(FLUSH_NS, (gv_edges.count + gv_totals.count) * FLUSH_NS_PER_EDGE), LONGEST_FLUSH_NS);
    self.flush_due |= urgent || now_ns - self.flushed_ns >= period_ns;
    struct gv_follower *follower;
    for (size_t i = 0; (follower = gv_follower_at(i)); i++) {
        if (all) gv_flush_last_calls(follower);
        uint64_t kept = gv_least(follower->position - follower->unwritten, GV_WINDOW_SLOTS);
        GV_STORE(follower->ring->tail, follower->position - kept, release);
    }
}

static void keep_all(bool all, bool flushing, int64_t now_ns, int64_t now_tick) {
    gv_follow_until(flushing ? INT64_MAX : now_tick);
    bool due = is_due() && !flushing;
    struct gv_follower *follower;
    /* Between flushes, buffers with little in them wait: tiny chunks waste space. */
    for (size_t i = 0; (follower = gv_follower_at(i)); i++)
        if (follower->position - GV_LOAD(follower->ring->tail, relaxed) > (all || due ? 0 : gv_wake_slots(follower->ring) / 2))
            gv_drain(follower->ring, follower->position);
    if (due) begin(now_ns);
}

void gv_thin_calls(bool all, bool flushing, bool ended) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC), now_tick = gv_ticks();
    gv_clock_anchor();
    if (!gv_thinned() && !gv_process.thin_after_bytes) begin(now_ns);
    if (gv_thinned()) thin(all, flushing, ended, now_ns, now_tick);
    else keep_all(all, flushing, now_ns, now_tick);
    gv_forget_old_comms();
}

void gv_thin_write(void) {
    if (!gv_thinned()) return;
    if (self.flush_due) flush_all(gv_clock_ns(CLOCK_MONOTONIC));
    self.flush_due = false;
    gv_flush_collectives(latest_ns(true));
    gv_write_sums();
}

/* A watcher tells from this count, without reading any sums, when the job's pace changes. */
static void describe_pace(struct gv_text *status) {
    if (gv_summed_calls()) gv_text_printf(status, ",\"summed_calls\":%" PRId64, gv_summed_calls());
}

/* The requests that a hung thread waits for were posted before its last window, for all that we know. */
void gv_thin_describe(struct gv_text *status) {
    describe_pace(status);
    int64_t stalled_tick = gv_ticks() - gv_ticks_in(STALL_NS), stalled_ns = gv_clock_ns(CLOCK_MONOTONIC) - STALL_NS;
    struct gv_follower *follower;
    for (size_t i = 0; gv_thinned() && (follower = gv_follower_at(i)); i++) {
        int64_t enter = GV_LOAD(follower->ring->pending.enter, relaxed);
        if ((enter && enter < stalled_tick) || (follower->polls && follower->progress_ns < stalled_ns))
            return gv_describe_open_requests(status, stalled_tick);
    }
}
