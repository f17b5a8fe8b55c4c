#include "evidence/observer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/evidence.h"
#include "core/fork.h"
#include "core/scheduler.h"
#include "evidence/cores.h"
#include "evidence/intruders.h"
#include "evidence/quota.h"

#define PERIOD_NS 100000000LL
/* With many threads or cores, spans grow by whole periods, so that watching takes at most 1/200 of a core and 3 KB a second. */
#define TIME_PER_COST 200
#define SPAN_PER_ROW_NS 5000000
#define MAX_PERIODS 20
#define SHORTEST_SPAN_NS 5000000 /* at a flush */
/* A sleeper that wakes this much too late, and not for want of a core, was stopped. */
#define LATE_NS 30000000
#define BLOCK_BYTES 512

static struct {
    bool started, threads, intruders, counts_reads;
    int64_t time_ns, due_ns, cost_ns;
    struct rusage usage;
    struct gv_descriptor memory, schedstat;
    struct gv_usage asleep; /* the writer's own */
    int64_t overslept_ns;
    bool interrupted;
} self;

GV_AFTER_FORK {
    gv_descriptor_close(&self.memory);
    gv_descriptor_close(&self.schedstat);
    memset(&self, 0, sizeof self);
}

/* Spans end at round times of day. So all ranks pause at the same moment, and a job does not wait for each in turn. */
static int64_t next_due_ns(int64_t now_ns, int64_t periods) {
    int64_t length_ns = periods * PERIOD_NS, earliest_ns = length_ns / 2;
    return now_ns + earliest_ns + length_ns - (gv_clock_ns(CLOCK_REALTIME) - gv_clock_ns(CLOCK_MONOTONIC) + now_ns + earliest_ns) % length_ns;
}

void gv_observer_start(bool files) {
    gv_descriptor_close(&self.schedstat); /* it may be that of an earlier writer thread */
    gv_open_schedstat(&self.schedstat);
    if (self.started) return;
    self.started = true;
    self.time_ns = gv_clock_ns(CLOCK_MONOTONIC);
    self.due_ns = next_due_ns(self.time_ns, 1);
    self.threads = gv_find_threads();
    self.intruders = self.threads && gv_queue_time_known();
    self.counts_reads = !access("/proc/self/io", F_OK);
    getrusage(RUSAGE_SELF, &self.usage);
    gv_read_throttling(0, true);
    gv_read_core_losses(&(struct gv_cores){0});
    if (self.intruders) gv_start_watching_intruders(self.time_ns);
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\",\"evidence\":[\"reference\"%s%s%s]", self.threads ? ",\"threads\"" : "",
                   self.intruders ? ",\"intruders\"" : "", files ? ",\"files\"" : "");
    gv_define(&line);
}

void gv_observer_falls_asleep(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    self.asleep.sleeps = usage.ru_nvcsw;
    self.asleep.wall_ns = gv_clock_ns(CLOCK_MONOTONIC);
}

void gv_observer_wakes(int64_t deadline_ns) {
    int64_t late_ns = gv_clock_ns(CLOCK_MONOTONIC) - gv_most(deadline_ns, self.asleep.wall_ns);
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    /* A stop wakes every thread to put it to sleep again. Only the freezer of cgroup v1 leaves sleepers as they are. */
    self.interrupted |= usage.ru_nvcsw > self.asleep.sleeps + 1;
    if (late_ns < LATE_NS) return;
    int64_t queue_ns = gv_read_queue_ns(&self.schedstat);
    self.overslept_ns += gv_most(late_ns - (queue_ns - self.asleep.queue_ns), 0);
    self.asleep.queue_ns = queue_ns;
}

/* The writer learns that there was a stop, and the busiest thread shows how long it was. */
static int64_t measure_stop(const struct gv_process_samples *row, int64_t longest_ns) {
    int64_t explained_ns = gv_most(row->steal_ns, 0), overslept_ns = self.overslept_ns - explained_ns - gv_most(row->throttled_ns, 0);
    bool stopped = self.interrupted || overslept_ns >= LATE_NS;
    self.overslept_ns = self.interrupted = 0;
    return stopped ? gv_most(row->span_ns - longest_ns - explained_ns, 0) : 0;
}

static void measure_memory(struct gv_process_samples *row) {
    char text[4096];
    struct rusage before = self.usage;
    getrusage(RUSAGE_SELF, &self.usage);
    row->major_faults = self.usage.ru_majflt - before.ru_majflt;
    row->read_bytes = self.counts_reads ? BLOCK_BYTES * (self.usage.ru_inblock - before.ru_inblock) : -1;
    gv_reread(&self.memory, "/proc/self/statm", text, sizeof text);
    int64_t pages = strchr(text, ' ') ? atoll(strchr(text, ' ')) : 0;
    row->resident_bytes = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : -1;
    int64_t swapped_kib = row->major_faults && gv_read_file("/proc/self/status", text, sizeof text) ? gv_number_after(text, "VmSwap:") : -1;
    row->swapped_bytes = swapped_kib < 0 ? -1 : 1024 * swapped_kib;
}

int64_t gv_observe(bool flushing) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC), span_ns = now_ns - self.time_ns;
    if (flushing ? span_ns < SHORTEST_SPAN_NS : now_ns < self.due_ns) return self.due_ns;
    int64_t began_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct gv_thread_summary threads = {0};
    if (self.threads) gv_sample_threads(now_ns, span_ns, &threads);
    struct gv_core_losses losses = gv_read_core_losses(&threads.busy_cores);
    struct gv_throttling throttling = gv_read_throttling(span_ns, threads.queue_ns || (!self.intruders && threads.rows));
    struct gv_process_samples row = {
        .time_ns = now_ns, .span_ns = span_ns, .throttled_ns = gv_least(throttling.throttled_ns, span_ns),
        .steal_ns = gv_least(losses.steal_ns, span_ns), .interrupt_ns = gv_least(losses.interrupt_ns, span_ns),
        .reference_ps = threads.reference_ps, .quota_millicores = throttling.quota_millicores};
    row.stopped_ns = measure_stop(&row, threads.longest_ns);
    measure_memory(&row);
    gv_add_evidence(GV_TABLE_PROCESS_SAMPLES, &row);
    self.cost_ns += (gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns - self.cost_ns) / 8;
    if (self.intruders) gv_watch_intruders(now_ns, span_ns, &threads, gv_most(row.throttled_ns, 0));
    self.asleep.queue_ns = gv_read_queue_ns(&self.schedstat);
    int64_t periods = gv_most(self.cost_ns * TIME_PER_COST, threads.rows * SPAN_PER_ROW_NS) / PERIOD_NS + 1;
    self.time_ns = now_ns;
    return self.due_ns = next_due_ns(now_ns, gv_least(periods, MAX_PERIODS));
}
