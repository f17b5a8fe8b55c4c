#include "files/timing.h"

#include <sys/resource.h>

#include "core/activities.h"
#include "core/fork.h"
#include "files/hooks.h"
#include "files/waits.h"

/* Naming and queueing a call takes a few microseconds, which must be little beside the time that it stands for. */
#define SLOW_NS 250000
#define QUICK_CALLS_NS 20000000 /* quick calls are summed up for this long */
#define MANY_BYTES 16384        /* recorded however quickly they went, or a paced checkpoint would look like sleep */
#define CLOSE_NS 10000          /* from call to call; beyond this, exact times cost under 1% */
#define STREAK 16
#define UNTIMED_CALLS 60 /* then one is timed; with a prime period, calls that take turns are all timed in time */
/* Untimed calls that took longer than this together held a slow one. */
#define STALL_NS 1000000
/* A stream is trusted after this many calls. Each stall takes back as many as last about 50 times as long as it did. Only the
 * first stall of a trusted stream can go unseen, so that is at most 2% of the stream's time. */
#define TRUSTED_CALLS 20000
#define STALL_NS_PER_CALL 40
#define MAX_DISTRUST 4000000
#define NAMING_NS 1000000 /* a closing descriptor is named this often on average ... */
#define NAMING_BURST 64   /* ... and this many in a row */

__thread struct gv_file_timer gv_file_timer __attribute__((tls_model("initial-exec")));

_Atomic int64_t gv_writer_rounds;

static struct {
    _Atomic int64_t slow, quick_calls, close, stall, naming;
} ticks;

GV_AFTER_FORK { gv_file_timer = (struct gv_file_timer){0}; }

void gv_start_file_timing(void) {
    ticks.quick_calls = gv_ticks_in(QUICK_CALLS_NS);
    ticks.close = gv_ticks_in(CLOSE_NS);
    ticks.stall = gv_ticks_in(STALL_NS);
    ticks.naming = gv_ticks_in(NAMING_NS);
    ticks.slow = gv_ticks_in(SLOW_NS);
}

void gv_advance_file_stamp(void) { gv_writer_rounds++; }

void gv_ignore_files_of_thread(void) { gv_file_timer.ignored = true; }

static bool is_slow(int64_t duration) {
    int64_t slow = GV_LOAD(ticks.slow, relaxed);
    return slow && duration >= slow;
}

static GV_COLD void record(enum gv_activity kind, struct gv_quick_calls calls, const char *path) {
    int error = errno;
    char name[GV_MAX_FILE_NAME_BYTES];
    *name = 0;
    if (path ? gv_name_path(path, name) : calls.fd < 0 || gv_name_descriptor(calls.fd, name)) {
        struct gv_activity_record row = {gv_this_actor(), kind, 0, calls.start, calls.end, calls.busy, calls.bytes, calls.calls};
        if (!gv_is_channel(name)) gv_queue_activity(row, name);
        else if (is_slow(calls.busy) && kind <= GV_ACTIVITY_FILE_WRITE) gv_record_channel_wait(row, name);
    }
    errno = error;
}

/* They are named after the last one's file, which gives each file its share on average. */
static void end_quick_calls(enum gv_activity kind) {
    struct gv_quick_calls *quick = &gv_file_timer.quick[kind == GV_ACTIVITY_FILE_WRITE], ended = *quick;
    *quick = (struct gv_quick_calls){0};
    if (ended.calls && (is_slow(ended.busy) || ended.bytes >= MANY_BYTES)) record(kind, ended, NULL);
}

static void add_quick_calls(enum gv_activity kind, struct gv_quick_calls more) {
    struct gv_quick_calls *quick = &gv_file_timer.quick[kind == GV_ACTIVITY_FILE_WRITE];
    if (quick->calls && more.end - quick->start > GV_LOAD(ticks.quick_calls, relaxed)) end_quick_calls(kind);
    *quick = (struct gv_quick_calls){quick->calls ? quick->start : more.start, more.end, quick->busy + more.busy,
                                     quick->bytes + more.bytes, quick->calls + more.calls, more.fd};
}

/* The calls that went untimed are taken to be like the timed one that follows them. */
static struct gv_quick_calls with_untimed(struct gv_quick_calls call, int64_t previous_end) {
    struct gv_file_timer *timer = &gv_file_timer;
    int64_t close = GV_LOAD(ticks.close, relaxed), each = gv_least(call.busy, close);
    int64_t room = gv_most(call.start - previous_end, 0), untimed = gv_least(timer->untimed_calls * each, room);
    return (struct gv_quick_calls){call.start - untimed, call.end, call.busy + untimed, call.bytes + timer->untimed_bytes,
                                   1 + timer->untimed_calls, call.fd};
}

/* Whether a call has stalled is not known here, but one that did has slept, unlike a program that computed in between. */
static void judge_stream(int64_t elapsed) {
    struct gv_file_timer *timer = &gv_file_timer;
    struct rusage usage;
    int64_t stall = GV_LOAD(ticks.stall, relaxed);
    timer->trust = gv_least(timer->trust + timer->untimed_calls, TRUSTED_CALLS);
    if (stall && elapsed >= stall && !getrusage(RUSAGE_THREAD, &usage) && usage.ru_nvcsw != timer->sleeps) {
        timer->sleeps = usage.ru_nvcsw;
        timer->trust = gv_most(timer->trust - elapsed / stall * (STALL_NS / STALL_NS_PER_CALL), -MAX_DISTRUST);
    }
    timer->trusts = timer->trust == TRUSTED_CALLS;
}

void gv_note_transfer(int64_t start, enum gv_activity kind, int fd, int64_t bytes) {
    struct gv_file_timer *timer = &gv_file_timer;
    int64_t end = gv_ticks(), previous_end = timer->last;
    if (timer->recording || fd < 0) return;
    timer->recording = true; /* a signal handler's calls now leave the sums alone */
    atomic_signal_fence(memory_order_seq_cst);
    if (start == GV_COARSELY_TIMED) start = end - previous_end >= GV_LOAD(ticks.stall, relaxed) ? previous_end : end;
    struct gv_quick_calls call = {start, end, end - start, bytes, 1, fd};
    if (is_slow(call.busy)) {
        end_quick_calls(kind);
        call.bytes += timer->untimed_bytes;
        call.calls += timer->untimed_calls;
        record(kind, call, NULL);
    } else {
        add_quick_calls(kind, with_untimed(call, previous_end));
    }
    if (timer->streak == STREAK) judge_stream(end - previous_end);
    bool close = end - previous_end <= (1 + timer->untimed_calls) * GV_LOAD(ticks.close, relaxed);
    timer->streak = close ? gv_least(timer->streak + 1, STREAK) : 0;
    timer->untimed = timer->streak == STREAK ? UNTIMED_CALLS : 0;
    if (timer->untimed) timer->stamp = gv_file_stamp();
    timer->untimed_calls = timer->untimed_bytes = 0;
    timer->last = end;
    timer->fd = fd;
    atomic_signal_fence(memory_order_seq_cst);
    timer->recording = false;
}

int64_t gv_note_trusted_transfer(enum gv_activity kind, int64_t result) {
    if (gv_times_files()) gv_note_transfer(GV_COARSELY_TIMED, kind, gv_file_timer.fd, gv_most(result, 0));
    else gv_file_timer.untimed = 0;
    return result;
}

void gv_note_file_call(enum gv_activity kind, int64_t start, int fd, const char *name) {
    int64_t end = gv_ticks();
    gv_show_file(-1);
    if (is_slow(end - start)) record(kind, (struct gv_quick_calls){start, end, end - start, 0, 1, fd}, name);
}

bool gv_name_before_close(int fd, char name[GV_MAX_FILE_NAME_BYTES]) {
    struct gv_file_timer *timer = &gv_file_timer;
    if (timer->quick[0].fd == fd) end_quick_calls(GV_ACTIVITY_FILE_READ);
    if (timer->quick[1].fd == fd) end_quick_calls(GV_ACTIVITY_FILE_WRITE);
    timer->untimed = timer->streak = 0;
    int64_t now = gv_ticks(), naming = GV_LOAD(ticks.naming, relaxed);
    if (timer->naming_due > now) return false;
    timer->naming_due = gv_most(timer->naming_due, now - NAMING_BURST * naming) + naming;
    int error = errno;
    bool named = gv_name_descriptor(fd, name);
    errno = error;
    return named;
}
