/* A scan of the host's processes takes milliseconds on a large host, so a process scans only around the times when it loses
 * its cores, and pays for that with a small part of what it loses anyway. An undisturbed one scans once, at its start. */
#include "evidence/intruders.h"

#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/evidence.h"
#include "core/fork.h"
#include "evidence/processes.h"

#define LOSS_SHARE 33         /* losing 1/33 of a span starts a scan */
#define LOSS_PER_SCAN_NS 15   /* scans may take 1/15 of the lost time, of which at most a fifth of a span counts, */
#define TIME_PER_SCAN_NS 1000 /* and 1/1000 of all time, */
#define MAX_CREDIT_NS 10000000 /* saved up or borrowed to this much */
/* Scans go on for this long after a loss, so that an intruder which comes in bursts has a recent count to compare with.
 * An older count says too little about when a process ran. */
#define RECENT_NS 5000000000LL
#define NOTABLE_SHARE 100 /* of the span */
#define MAX_ROWS 12       /* of one scan */

static struct {
    int64_t scanned_ns, last_loss_ns, credit_ns;
    /* Since the last scan: */
    int64_t lost_ns;
    struct gv_cores waited_on, allowed;
    /* The last process that was new when it was seen on such a core. */
    struct gv_use newcomer;
    int64_t newcomer_seen_ns;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

static struct gv_scan *scan_processes(void) {
    int64_t before_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct gv_scan *scan = gv_scan_processes();
    self.credit_ns -= gv_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    return scan;
}

void gv_start_watching_intruders(int64_t time_ns) {
    gv_scan_processes();
    self.scanned_ns = time_ns;
    self.last_loss_ns = self.newcomer_seen_ns = time_ns - RECENT_NS;
}

static void add_row(const struct gv_use *use, int64_t time_ns, int64_t span_ns) {
    int64_t task = gv_task_id(use->pid, use->name, gv_is_own_process(use->pid ? use->pid : self.newcomer.pid));
    gv_add_evidence(GV_TABLE_INTRUDERS, &(struct gv_intruders){time_ns, span_ns, use->cpu, task, gv_least(use->cpu_ns, span_ns)});
}

/* An intruder may also have driven an unbound thread onto another's core, so all allowed cores count, but less. */
static int64_t importance(const struct gv_use *use) {
    if (!gv_has_core(&self.allowed, use->cpu)) return 0;
    if (gv_has_core(&self.waited_on, use->cpu)) return 100 * use->cpu_ns;
    return gv_is_own_process(use->pid) ? use->cpu_ns / 100 : use->cpu_ns;
}

/* Processes that live for milliseconds mostly fall between scans, but their parents count their time. It is given to the
 * name of the last of them that a scan did catch, or else to the parent. */
static void add_ended(const struct gv_scan *scan, int64_t time_ns, int64_t span_ns, int64_t unexplained_ns) {
    bool caught = time_ns - self.newcomer_seen_ns < RECENT_NS && gv_has_core(&self.waited_on, self.newcomer.cpu);
    struct gv_use use = caught ? self.newcomer : scan->parent;
    if (caught) use.pid = 0;
    use.cpu_ns = gv_least(scan->ended_ns, unexplained_ns);
    if (use.cpu_ns >= span_ns / NOTABLE_SHARE && gv_has_core(&self.waited_on, use.cpu)) add_row(&use, time_ns, span_ns);
}

static int compare_importance(const void *a, const void *b) {
    int64_t first = ((const struct gv_use *)a)->importance, second = ((const struct gv_use *)b)->importance;
    return (first < second) - (first > second);
}

/* Of several in one scan, the most important one counts. One that is still busy in a later scan was not short-lived. */
static void note_newcomer(const struct gv_use *use, int64_t time_ns) {
    if (use->age_ns >= 0 && self.newcomer_seen_ns != time_ns) self.newcomer = *use, self.newcomer_seen_ns = time_ns;
    bool lasts = use->age_ns < 0 && use->pid == self.newcomer.pid && use->cpu_ns > (time_ns - self.scanned_ns) / 4;
    if (lasts) self.newcomer_seen_ns = time_ns - RECENT_NS;
}

static void add_rows(struct gv_scan *scan, int64_t time_ns) {
    int64_t whole_ns = time_ns - self.scanned_ns, unexplained_ns = self.lost_ns;
    int64_t notable_ns = gv_least(whole_ns / NOTABLE_SHARE, self.lost_ns / 10);
    struct gv_use *uses = scan->uses;
    for (size_t i = 0; i < scan->count; i++) uses[i].importance = uses[i].cpu_ns < notable_ns ? 0 : importance(&uses[i]);
    if (scan->count) qsort(uses, scan->count, sizeof *uses, compare_importance);
    for (size_t i = 0, rows = 0; i < scan->count && uses[i].importance && rows < MAX_ROWS; i++) {
        const struct gv_use *use = &uses[i];
        int64_t span_ns = use->age_ns < 0 ? whole_ns : gv_least(gv_most(use->age_ns, use->cpu_ns), whole_ns);
        if (span_ns > RECENT_NS) continue;
        add_row(use, time_ns, span_ns);
        rows++;
        if (!gv_has_core(&self.waited_on, use->cpu)) continue;
        unexplained_ns -= use->cpu_ns;
        note_newcomer(use, time_ns);
    }
    if (whole_ns <= RECENT_NS) add_ended(scan, time_ns, whole_ns, unexplained_ns);
}

void gv_watch_intruders(int64_t time_ns, int64_t span_ns, const struct gv_thread_summary *threads, int64_t throttled_ns) {
    int64_t room_ns = gv_count_cores(&threads->allowed) * span_ns - threads->own_ns;
    int64_t lost_ns = gv_least(threads->queue_ns, room_ns) - throttled_ns * gv_count_cores(&threads->waited_on);
    if (lost_ns >= span_ns / LOSS_SHARE) {
        self.lost_ns += lost_ns;
        self.last_loss_ns = time_ns;
        self.credit_ns += gv_least(lost_ns, span_ns / 5) / LOSS_PER_SCAN_NS;
        CPU_OR_S(sizeof self.allowed, self.allowed.sets, self.allowed.sets, threads->allowed.sets);
        CPU_OR_S(sizeof self.allowed, self.waited_on.sets, self.waited_on.sets, threads->waited_on.sets);
    }
    self.credit_ns = gv_least(self.credit_ns + span_ns / TIME_PER_SCAN_NS, MAX_CREDIT_NS);
    if (self.lost_ns ? self.credit_ns < -MAX_CREDIT_NS : self.credit_ns < 0 || time_ns - self.last_loss_ns >= RECENT_NS) return;
    struct gv_scan *scan = scan_processes();
    if (self.lost_ns) add_rows(scan, time_ns);
    self.scanned_ns = time_ns;
    self.lost_ns = 0;
    self.waited_on = self.allowed = (struct gv_cores){0};
}
