/* Times the program's file calls, and records those that take notable time. All of it is safe in a signal handler.
 *
 *     if (!gv_times_files()) return real(...);
 *     int64_t start = gv_begin_transfer(fd);
 *     result = real(...);
 *     gv_end_transfer(start, GV_ACTIVITY_FILE_READ, fd, result);
 */
#pragma once
#include "core/thread.h"
#include "files/names.h"

/* Quick calls in one direction, which are recorded together if they add up. Times are ticks. */
struct gv_quick_calls {
    int64_t start, end, busy, bytes;
    int32_t calls, fd;
};

struct gv_file_timer {
    bool ignored, recording;
    bool trusts;             /* the stream has long been without a stall */
    int32_t untimed, streak; /* how many calls may go without an exact time, and how many came closely before */
    int32_t untimed_calls;   /* since the last exact time */
    int32_t fd;              /* of that call */
    int64_t untimed_bytes;
    int64_t stamp; /* gv_file_stamp, then */
    int64_t last;  /* ticks: the end of the last call that was timed exactly */
    int64_t trust, sleeps;
    int64_t naming_due; /* ticks; see gv_name_before_close */
    struct gv_quick_calls quick[2];
};

extern GV_HIDDEN _Atomic int64_t gv_writer_rounds;
extern __thread struct gv_file_timer gv_file_timer __attribute__((tls_model("initial-exec")));

#define GV_COARSELY_TIMED 0 /* in place of the tick at which a call began */

/* What a traced call reads and writes is part of that call. */
GV_INLINE bool gv_times_files(void) {
    return GV_LOAD(gv_state, relaxed) == GV_RECORDING && !gv_file_timer.ignored && !(gv_self && gv_self->inside);
}

/* Two readings of the exact clock cost a few percent of a small write. So in a dense stream of quick calls, most only look
 * whether this number has changed, which shows a call that stalls. At first it is the kernel's coarse clock, which moves every
 * few ms. In a trusted stream it is a count that the writer raises ten times a second, and that costs nothing to read. */
GV_INLINE int64_t gv_file_stamp(void) {
    return gv_file_timer.trusts ? GV_LOAD(gv_writer_rounds, relaxed) : gv_clock_ns(CLOCK_MONOTONIC_COARSE);
}

/* The status says whether a thread is stuck in a file. */
GV_INLINE void gv_show_file(int fd) {
    if (gv_self) GV_STORE(gv_self->open_file, fd + 1, relaxed);
}

GV_INLINE int64_t gv_begin_transfer(int fd) {
    gv_show_file(fd);
    if (gv_file_timer.untimed > 0 && gv_file_stamp() == gv_file_timer.stamp) return GV_COARSELY_TIMED;
    return gv_ticks();
}

void gv_start_file_timing(void);
void gv_note_transfer(int64_t start, enum gv_activity kind, int fd, int64_t bytes);

GV_INLINE void gv_end_transfer(int64_t start, enum gv_activity kind, int fd, int64_t result) {
    gv_show_file(-1);
    int64_t bytes = gv_most(result, 0);
    if (start != GV_COARSELY_TIMED || GV_UNLIKELY(gv_file_stamp() != gv_file_timer.stamp)) {
        gv_note_transfer(start, kind, fd, bytes);
        return;
    }
    gv_file_timer.untimed--;
    gv_file_timer.untimed_calls++;
    gv_file_timer.untimed_bytes += bytes;
}

/* The two above, for the common case of a trusted stream. A signal handler's or MPI's call in between may be counted with it. */
GV_INLINE bool gv_continues_trusted_stream(int fd) {
    const struct gv_file_timer *timer = &gv_file_timer;
    return timer->trusts && timer->untimed > 0 && timer->fd == fd && timer->stamp == GV_LOAD(gv_writer_rounds, relaxed);
}

int64_t gv_note_trusted_transfer(enum gv_activity kind, int64_t result);

GV_INLINE int64_t gv_end_trusted_transfer(enum gv_activity kind, int64_t result) {
    struct gv_file_timer *timer = &gv_file_timer;
    if (GV_UNLIKELY(result < 0 || timer->stamp != GV_LOAD(gv_writer_rounds, relaxed))) return gv_note_trusted_transfer(kind, result);
    timer->untimed--;
    timer->untimed_calls++;
    timer->untimed_bytes += result;
    return result;
}

/* For the other kinds, which began at the tick `start`. The file is `name` if that is not NULL, else `fd`, or none if that is -1. */
void gv_note_file_call(enum gv_activity kind, int64_t start, int fd, const char *name);
/* Whether the closing of `fd` is to be timed. If so, `name` is set, since it cannot be found afterwards. */
bool gv_name_before_close(int fd, char name[GV_MAX_FILE_NAME_BYTES]);
