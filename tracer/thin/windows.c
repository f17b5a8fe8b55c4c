#include "thin/windows.h"

#include "core/clock.h"
#include "core/fork.h"
#include "core/output.h"
#include "core/state.h"
#include "thin/channels.h"
#include "thin/device.h"
#include "thin/hooks.h"
#include "thin/follower.h"

/* Regular windows take this many bytes a second, and so do those at slow steps: together 3.6 MB an hour. */
#define BYTES_PER_S 500
#define SAVED_BYTES 800000 /* for slow steps, at most and at first */
#define FEWEST_MARKS 32    /* between two regular windows, once the process has run for a while */
#define MOST_MARKS 1024
#define LEAST_THREAD_SLOTS 256

/* The pace is slow when it exceeds the usual one by this share, and by this many times its usual scatter. */
#define SLOW_SHARE 0.1
#define SLOW_SCATTERS 4
#define DRIFT 0.01 /* by which the usual pace follows each new one */
#define FIRST_PACES 4
#define FIRST_MARKED_PACES 2
#define SETTLED_PACES 8
/* A pause gets a window of its own if it is twice as long as the usual ones, which grow by half towards each such pause. */
#define LEAST_USUAL_PAUSE_NS 25000000

struct pulse {
    uint64_t key;
    int64_t passes, time_ns;
};

/* Follows one pulse from mark to mark. */
struct pacer {
    struct pulse known;
    double usual_ns, scatter;
    int64_t paces;
};

static struct {
    int64_t first_step_ns, window_bytes, saved_bytes, last_bytes, slow_marks, usual_pause_ns;
    bool last_was_slow;
    struct pulse steps; /* the marked ones */
    /* A slowdown may bring calls of its own, and with them a new beat. So the former one is followed on for a while. */
    struct pacer of_steps, of_beat, of_former_beat;
} self;

GV_AFTER_FORK { self = (__typeof__(self)){0}; }

void gv_start_windows(void) { self.saved_bytes = SAVED_BYTES; }

void gv_thin_step(int64_t end_ns) {
    if (!self.steps.passes) self.first_step_ns = end_ns;
    self.steps = (struct pulse){1, self.steps.passes + 1, gv_most(end_ns, self.steps.time_ns)};
}

int64_t gv_marked_steps(void) { return self.steps.passes; }

/* From the first whole call among the last `most` slots. */
static void write_thread(struct gv_follower *follower, uint64_t most) {
    struct gv_ring window = {.slots = follower->ring->slots, .capacity = follower->ring->capacity};
    uint64_t mask = window.capacity - 1, end = follower->position;
    uint64_t at = end - follower->unwritten > most ? end - most : follower->unwritten;
    while (at != end && window.slots[at & mask].type != GV_SLOT_CALL) at++;
    if (at == end || at + 1 == end) return;
    const struct gv_slot *previous = &window.slots[at++ & mask];
    struct gv_clock_span span = {0};
    window.tail = at;
    window.drained = (struct gv_drained){follower->thread, previous->small, gv_tick_to_ns(&span, previous->values[1]), follower->operations};
    for (; at != end; at++) {
        int type = window.slots[at & mask].type;
        window.drained.operations -= type == GV_SLOT_OPERATION || type == GV_SLOT_END || type == GV_SLOT_POLLS;
    }
    for (size_t i = 0; gv_channels.uncounted && i < GV_WINDOW_SLOTS; i++) follower->ordinals[i] = GV_UNKNOWN_ORDINAL;
    gv_drain_window(&window, end, follower->ordinals, GV_WINDOW_SLOTS);
    follower->unwritten = end - 1;
}

/* The first thread gets half of a window, unless it is the only one. */
void gv_write_window(void) {
    struct gv_follower *follower;
    int64_t others = 0, before_bytes = gv_output_bytes();
    for (size_t i = 1; (follower = gv_follower_at(i)); i++) others += follower->position - follower->unwritten > LEAST_THREAD_SLOTS;
    for (size_t i = 0; (follower = gv_follower_at(i)); i++)
        write_thread(follower, !i && !others ? GV_WINDOW_SLOTS : gv_most(GV_WINDOW_SLOTS / 2 / (i ? gv_most(others, 1) : 1), LEAST_THREAD_SLOTS));
    self.last_bytes = self.last_was_slow = 0;
    gv_thin_charge_window(gv_output_bytes() - before_bytes);
}

void gv_thin_charge_window(int64_t bytes) {
    self.last_bytes += bytes;
    self.window_bytes = gv_most(self.window_bytes, self.last_bytes);
    if (self.last_was_slow) self.saved_bytes -= bytes;
}

static int64_t power_of_two_up_to(int64_t value) { return INT64_C(1) << (63 - __builtin_clzll(gv_most(value, 1))); }

/* A power of two, so that ranks which choose different ones still share the rarer windows. A young process or
 * training loop has them sooner, so that a run which ends soon has some. */
static int64_t regular_marks(int64_t time_ns) {
    int64_t affordable = 2 * power_of_two_up_to(self.window_bytes * (1000000000LL / GV_MARK_NS) / BYTES_PER_S);
    int64_t age_ns = time_ns - gv_most(gv_process.identity.start_ns, self.first_step_ns);
    int64_t by_age = power_of_two_up_to(gv_most(age_ns / GV_MARK_NS / 2, 2));
    return gv_least(by_age, gv_least(gv_most(affordable, FEWEST_MARKS), MOST_MARKS));
}

/* A start-up has many short loops, which would use the savings up. As those run low, they are kept for the worse cases. */
static bool is_worth_a_window(double excess, double limit) { return self.saved_bytes > 0 && excess * self.saved_bytes > limit * SAVED_BYTES; }

/* For the window that has just been written. */
static void charge_savings(void) {
    self.last_was_slow = true;
    self.saved_bytes -= self.last_bytes;
}

/* Whether the steps since the last mark were slower than usual by enough to stand out. */
static bool has_slowed(struct pacer *pacer, int64_t time_ns, struct pulse now, int64_t first_paces) {
    int64_t passes = now.passes - pacer->known.passes;
    double pace_ns = passes > 0 ? (double)(now.time_ns - pacer->known.time_ns) / passes : 0;
    if (now.key != pacer->known.key || passes < 0) *pacer = (struct pacer){0}, pace_ns = 0;
    pacer->known = now;
    if (!pacer->paces) {
        if (pace_ns > 0) pacer->usual_ns = pace_ns, pacer->paces = 1;
        return false;
    }
    /* The step that is under way may be late already. */
    double excess = (time_ns - now.time_ns > pace_ns ? time_ns - now.time_ns : pace_ns) / pacer->usual_ns - 1;
    double limit = SLOW_SCATTERS * pacer->scatter > SLOW_SHARE ? SLOW_SCATTERS * pacer->scatter : SLOW_SHARE;
    if (pace_ns > 0) {
        /* Both move by small steps towards each new value, so they settle near a median. The first steps are slow, and soon left. */
        double off = pace_ns / pacer->usual_ns - 1;
        pacer->scatter += (off > pacer->scatter || -off > pacer->scatter ? DRIFT : -DRIFT) / 4;
        pacer->usual_ns = pacer->paces++ < FIRST_PACES && off < 0 ? pace_ns : pacer->usual_ns * (off > 0 ? 1 + DRIFT : 1 - 2 * DRIFT);
    }
    return pacer->paces >= first_paces && is_worth_a_window(excess, limit);
}

static struct pulse pulse_of(const struct gv_edge *edge) {
    return edge ? (struct pulse){edge->key, gv_all_passes(edge), edge->exit_ns} : (struct pulse){0};
}

static bool steps_are_slow(int64_t time_ns, const struct gv_edge *beat) {
    struct pacer *former = &self.of_former_beat;
    if (pulse_of(beat).key != self.of_beat.known.key && self.of_beat.paces >= former->paces) *former = self.of_beat;
    if (self.of_beat.paces >= SETTLED_PACES && pulse_of(beat).key == self.of_beat.known.key) *former = (struct pacer){0};
    const struct gv_edge *former_beat = former->known.key ? gv_entry_find(&gv_edges, sizeof *beat, former->known.key) : NULL;
    /* Marked steps are known only up to the writer's last round, so the one that is under way does not count. */
    bool is_slow = has_slowed(&self.of_steps, self.steps.time_ns, self.steps, FIRST_MARKED_PACES);
    is_slow |= has_slowed(&self.of_beat, time_ns, pulse_of(beat), FIRST_PACES);
    return has_slowed(former, time_ns, pulse_of(former_beat), FIRST_PACES) || is_slow;
}

void gv_end_pause(int64_t pause_ns) {
    int64_t usual_ns = gv_most(self.usual_pause_ns, LEAST_USUAL_PAUSE_NS);
    self.usual_pause_ns = gv_most(usual_ns, gv_least(pause_ns, usual_ns * 3 / 2));
    if (!is_worth_a_window((double)pause_ns / usual_ns - 1, 1)) return;
    gv_write_window();
    charge_savings();
}

void gv_pass_mark(int64_t time_ns, int64_t number, const struct gv_edge *beat) {
    self.saved_bytes = gv_least(self.saved_bytes + BYTES_PER_S * GV_MARK_NS / 1000000000, SAVED_BYTES);
    self.usual_pause_ns *= 1 - DRIFT;
    bool is_slow = steps_are_slow(time_ns, beat);
    self.slow_marks = is_slow ? self.slow_marks + 1 : 0;
    /* While a slowdown lasts, its windows get rarer. */
    int64_t slow_marks = power_of_two_up_to(self.slow_marks - 1), regular = regular_marks(time_ns);
    bool for_slow = is_slow && !(number % slow_marks), is_regular = !(number % regular);
    if (for_slow || is_regular || gv_device_window_ends_at(time_ns)) {
        gv_write_window();
        if (!is_regular) charge_savings();
    }
    /* A GPU's operations cannot be recorded afterwards, so its next window is announced. */
    int64_t marks = is_slow ? gv_least(slow_marks, regular) : regular;
    gv_plan_device_window(time_ns + (marks - number % marks) * GV_MARK_NS);
}
