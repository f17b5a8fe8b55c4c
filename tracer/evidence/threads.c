/* A thread's CPU clock costs one system call and no descriptor, so files are read only for those whose clock moved. */
#include "evidence/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/evidence.h"
#include "core/fork.h"
#include "core/thread.h"
#include "evidence/visit.h"

#define IDLE_SHARE 200   /* a thread that ran or waited for less than 1/200 of the span has no row */
#define WAITING_SHARE 40 /* waits below 1/40 of the span are the usual traffic of kernel threads and the writer */
/* Once the process has used this much more than its known threads, there are new ones. */
#define UNACCOUNTED_NS 2000000
/* The limit on open files holds for the writer too. The files of further threads are opened anew each time. */
#define MAX_THREADS_WITH_DESCRIPTORS 8
#define MAX_VISITS 2 /* in each span, to measure the speed of a worker's core */

struct watched {
    int tid;
    bool gone, ours, keeps_files;
    char state;                /* as last read; only 'R' and 'D' can last without the clock moving */
    int64_t clock_ns, used_ns; /* its CPU clock, and how far that moved in this span */
    int64_t queue_ns;          /* the kernel's count, plus a wait that has not ended but is already recorded */
    int64_t major_faults;
    uint64_t position; /* of its buffer, if it makes traced calls */
    struct gv_descriptor schedstat, status;
    struct gv_thread_samples row; /* span_ns is 0 if it has none */
    bool sampled_itself;
};

static struct {
    struct watched *threads;
    size_t count, keeping_files, next_visit;
    struct gv_ids listed;
    int64_t process_ns, unaccounted_ns;
    _Atomic bool queue_known;
    bool in_storage;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

static size_t read_thread_file(struct watched *thread, struct gv_descriptor *file, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread->tid, name);
    return thread->keeps_files ? gv_reread(file, path, text, size) : gv_read_file(path, text, size);
}

static int64_t read_queue_ns(struct watched *thread) {
    char line[96];
    return read_thread_file(thread, &thread->schedstat, "schedstat", line, sizeof line) ? gv_parse_queue_ns(line) : -1;
}

static bool read_status(struct watched *thread, struct gv_task_status *status) {
    char line[1024];
    if (!read_thread_file(thread, &thread->status, "stat", line, sizeof line) || !gv_parse_status(line, status)) return false;
    thread->state = status->state;
    thread->ours = !strncmp(status->name, GV_OWN_THREAD_PREFIX, strlen(GV_OWN_THREAD_PREFIX));
    return true;
}

static void forget(struct watched *thread) {
    gv_descriptor_close(&thread->schedstat);
    gv_descriptor_close(&thread->status);
    self.keeping_files -= thread->keeps_files;
}

/* New threads start with counts of 0. Both lists are ordered by id. */
static bool list_threads(void) {
    if (!gv_list_ids(&self.listed, "/proc/self/task")) return false;
    struct watched *threads = calloc(self.listed.count, sizeof *threads), *old = self.threads;
    if (!threads) return false;
    size_t next = 0;
    for (size_t i = 0; i < self.listed.count; i++) {
        int tid = self.listed.ids[i];
        while (next < self.count && (old[next].tid < tid || old[next].gone)) forget(&old[next++]);
        threads[i] = next < self.count && old[next].tid == tid ? old[next++] : (struct watched){.tid = tid};
    }
    while (next < self.count) forget(&old[next++]);
    self.threads = threads;
    self.count = self.listed.count;
    free(old);
    return true;
}

/* Returns how far they moved together. */
static int64_t read_clocks(void) {
    int64_t sum_ns = 0;
    for (struct watched *thread = self.threads; thread < self.threads + self.count; thread++) {
        int64_t clock_ns = thread->gone ? -1 : gv_thread_cpu_ns(thread->tid);
        if ((thread->gone = clock_ns < thread->clock_ns)) continue;
        thread->used_ns += clock_ns - thread->clock_ns;
        sum_ns += clock_ns - thread->clock_ns;
        thread->clock_ns = clock_ns;
    }
    return sum_ns;
}

bool gv_find_threads(void) {
    /* A /proc of another pid namespace lists ids that mean nothing here. */
    int own_tid = syscall(SYS_gettid);
    bool found = false;
    if (!list_threads()) return false;
    self.process_ns = gv_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    read_clocks();
    for (struct watched *thread = self.threads; thread < self.threads + self.count; thread++) {
        struct gv_task_status status;
        thread->used_ns = 0;
        thread->queue_ns = read_queue_ns(thread);
        if (read_status(thread, &status)) thread->major_faults = status.major_faults;
        if (thread->tid == own_tid) found = !thread->gone, self.queue_known = thread->queue_ns >= 0;
    }
    return found;
}

bool gv_queue_time_known(void) { return self.queue_known; }

bool gv_any_thread_in_storage(void) { return self.in_storage; }

/* The kernel counts a wait when it ends, so a thread that gets no core at all would show nothing until then. */
static int64_t measure_wait(struct watched *thread, bool starved, int64_t span_ns) {
    if (!self.queue_known) return -1;
    int64_t waited_ns = starved ? span_ns : gv_most(read_queue_ns(thread) - gv_most(thread->queue_ns, 0), 0);
    thread->queue_ns = gv_most(thread->queue_ns, 0) + waited_ns;
    return waited_ns;
}

static void find_traced(struct watched *thread) {
    struct gv_thread *traced;
    for (size_t i = 0; (traced = gv_thread_at(i)); i++) {
        if (traced->tid != thread->tid || !traced->attached) continue;
        uint64_t position = GV_LOAD(traced->ring.head, relaxed);
        thread->row.thread = GV_LOAD(traced->ring.pending.thread, relaxed);
        thread->sampled_itself = position != thread->position;
        thread->position = position;
        traced->seen_queue_ns += gv_most(thread->row.queue_ns, 0);
    }
}

static void sample(struct watched *thread, int64_t time_ns, int64_t span_ns, struct gv_thread_summary *summary) {
    struct gv_task_status status;
    bool was_runnable = thread->state == 'R';
    thread->row = (struct gv_thread_samples){.tid = thread->tid, .thread = -1};
    thread->sampled_itself = false;
    if (thread->gone || (!thread->used_ns && !was_runnable && thread->state != 'D')) return;
    if (thread->ours) {
        summary->own_ns += thread->used_ns;
        thread->used_ns = thread->state = 0;
        return;
    }
    if (!thread->keeps_files && self.keeping_files < MAX_THREADS_WITH_DESCRIPTORS && thread->used_ns > span_ns / IDLE_SHARE)
        thread->keeps_files = true, self.keeping_files++;
    if (!read_status(thread, &status) || thread->ours) return;
    self.in_storage |= !thread->used_ns && status.state == 'D';
    int64_t queue_ns = measure_wait(thread, !thread->used_ns && was_runnable && status.state == 'R', span_ns);
    /* The clock is read a moment after the span ends. What it shows beyond the span goes into the next. */
    int64_t cpu_ns = gv_least(thread->used_ns, span_ns), major_faults = gv_most(status.major_faults - thread->major_faults, 0);
    thread->used_ns -= cpu_ns;
    thread->major_faults = status.major_faults;
    summary->longest_ns = gv_most(summary->longest_ns, cpu_ns + gv_most(queue_ns, 0));
    if (cpu_ns + gv_most(queue_ns, 0) < span_ns / IDLE_SHARE && !major_faults) return;
    struct gv_cores allowed;
    bool has_mask = !sched_getaffinity(thread->tid, sizeof allowed, allowed.sets);
    thread->row = (struct gv_thread_samples){time_ns, span_ns, thread->tid, -1, cpu_ns, queue_ns, status.cpu,
                                             has_mask ? gv_count_cores(&allowed) : -1, major_faults, gv_label_id(status.name), 0};
    find_traced(thread);
    gv_add_core(&summary->busy_cores, status.cpu);
    if (queue_ns < span_ns / WAITING_SHARE) return;
    summary->queue_ns += queue_ns;
    gv_add_core(&summary->waited_on, status.cpu);
    gv_add_core(&summary->allowed, status.cpu);
    if (has_mask) CPU_OR_S(sizeof allowed, summary->allowed.sets, summary->allowed.sets, allowed.sets);
}

/* Busy threads that made no traced call take turns in having their core's speed measured. */
static void visit_cores(struct gv_thread_summary *summary) {
    bool any_sampled = false;
    for (size_t i = 0; i < self.count; i++) any_sampled |= self.threads[i].sampled_itself;
    for (size_t tried = 0, visits = 0; tried < self.count && visits < MAX_VISITS; tried++) {
        struct watched *thread = &self.threads[self.next_visit++ % self.count];
        struct gv_thread_samples *row = &thread->row;
        /* An idle core may have lowered its clock, and one that starves the thread would starve the writer too. */
        bool busy = 2 * (row->cpu_ns + row->queue_ns) > row->span_ns && 10 * row->cpu_ns > row->span_ns;
        if (thread->sampled_itself || !busy) continue;
        row->reference_ps = gv_reference_ps_beside(thread->tid, row->cpu);
        if (!any_sampled) summary->reference_ps = gv_most(summary->reference_ps, row->reference_ps);
        visits++;
    }
}

/* Returns the CPU time of threads that ended before it could be read. */
static int64_t account_for_process(void) {
    int64_t process_ns = gv_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    self.unaccounted_ns += process_ns - self.process_ns - read_clocks();
    self.process_ns = process_ns;
    if (self.unaccounted_ns < UNACCOUNTED_NS || !list_threads()) return 0;
    int64_t ended_ns = self.unaccounted_ns - read_clocks();
    self.unaccounted_ns = gv_least(ended_ns, 0);
    return ended_ns;
}

void gv_sample_threads(int64_t time_ns, int64_t span_ns, struct gv_thread_summary *summary) {
    int64_t ended_ns = account_for_process();
    self.in_storage = false;
    for (size_t i = 0; i < self.count; i++) sample(&self.threads[i], time_ns, span_ns, summary);
    if (self.queue_known) visit_cores(summary); /* gVisor, which has no such counts, only pretends to have cores */
    for (size_t i = 0; i < self.count; i++) {
        const struct gv_thread_samples *row = &self.threads[i].row;
        if (!row->span_ns) continue;
        gv_add_evidence(GV_TABLE_THREAD_SAMPLES, row);
        summary->rows++;
        if (gv_has_core(&summary->allowed, row->cpu)) summary->own_ns += row->cpu_ns;
    }
    if (ended_ns < gv_most(span_ns / IDLE_SHARE, UNACCOUNTED_NS)) return;
    gv_add_evidence(GV_TABLE_THREAD_SAMPLES, &(struct gv_thread_samples){time_ns, span_ns, 0, -1, ended_ns, -1, -1, -1, 0, 0, 0});
    summary->longest_ns = gv_most(summary->longest_ns, ended_ns);
}
