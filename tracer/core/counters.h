/* Performance counters by PAPI name. They count one thread, in user mode. */
#pragma once
#include "core/text.h"

/* The counters that opened, in the order of their values. */
extern const char *gv_counter_names[GV_MAX_COUNTERS];
extern int gv_counter_count;
/* Whether a thread has run where its counters did not count. */
extern _Atomic bool gv_counters_missed;

struct gv_counter_set {
    bool open;
    bool has_descriptors; /* without them, only rdpmc and the thread's own accounts can be read */
    bool cheap; /* rdpmc works, and no hypervisor traps it */
    int perf_count, papi_set;
    int64_t uncounted_ns; /* how long the thread had run without them, at the last reading */
    struct {
        int fd;
        uint64_t id;
        struct perf_event_mmap_page *page;
    } perf[GV_MAX_COUNTERS];
};

/* Finds out, by opening them, which of a comma-separated list count together. Lists the rest in `missing`. */
void gv_choose_counters(const char *list, bool with_descriptors, struct gv_text *missing);
/* For the calling thread. See core/alone.h for when it may have descriptors. */
void gv_counters_open(struct gv_counter_set *set, bool with_descriptors);
/* False if the program closed one of the descriptors. */
bool gv_counters_intact(const struct gv_counter_set *set);
/* False also if they have not counted all the time since the last reading. */
bool gv_counters_read(struct gv_counter_set *set, int64_t *values);
void gv_counters_close(struct gv_counter_set *set);
