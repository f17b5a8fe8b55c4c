/* What threads do between traced calls: file calls, Python's pauses. See gv_activities in format.h. */
#pragma once
#include "core/base.h"

/* Of a longer label, the end is kept: that is what tells paths apart. */
#define GV_MAX_LABEL_BYTES 200

struct gv_actor {
    int32_t thread, tid;
};

struct gv_activity_record {
    struct gv_actor actor;
    enum gv_activity kind;
    uint32_t node;
    int64_t start, end, busy; /* ticks */
    int64_t bytes, calls;
};

/* These three are for any thread, also in a signal handler. They keep errno, and do nothing until the process records.
 * `start` and `end` are from gv_ticks. `label` is copied, and may be NULL. */
void gv_record_activity(enum gv_activity kind, int64_t start, int64_t end, const char *label, int64_t bytes, uint32_t node);
/* On behalf of another thread. */
void gv_record_activity_of(struct gv_actor actor, enum gv_activity kind, int64_t start, int64_t end, const char *label,
                           int64_t bytes, uint32_t node);
/* For a source that sums up calls itself. */
void gv_queue_activity(struct gv_activity_record record, const char *label);

struct gv_actor gv_this_actor(void);

/* Makes the queue. False if memory ran out. */
bool gv_start_activities(void);
/* Turns the queue into rows of evidence. Unless `all`, rows that may still grow are held back. For the writer only. */
void gv_drain_activities(bool all);
