/* Anyone may read any process's CPU clock, with one system call. So a scan opens the files of only those that ran. */
#include "evidence/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/fork.h"

#define NOTABLE_NS 200000 /* less than this since the previous scan is not worth opening a file for */
#define MAX_GENERATIONS 8 /* from a data loader's worker up to its rank, through shells and fork servers */

struct thread_time {
    int tid, cpu;
    int64_t cpu_ns, weight;
};

struct process {
    int pid, parent; /* the parent is 0 until read */
    bool own;
    int64_t cpu_ns, children_ns; /* the latter is -1 until read */
    struct thread_time *threads; /* as last read, ordered by id */
    size_t thread_count;
};

static struct {
    int pid;
    struct process *processes;
    size_t count;
    struct gv_ids pids, tids;
    struct gv_scan scan;
} self;

GV_AFTER_FORK { memset(&self, 0, sizeof self); }

static int compare_ids(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void *find(int id, const void *entries, size_t count, size_t size) {
    return count ? bsearch(&id, entries, count, size, compare_ids) : NULL;
}

static void add_use(struct gv_use use) {
    struct gv_scan *scan = &self.scan;
    for (size_t i = scan->count; i-- && scan->uses[i].pid == use.pid;) {
        if (scan->uses[i].cpu != use.cpu) continue;
        scan->uses[i].cpu_ns += use.cpu_ns;
        return;
    }
    if (scan->count == scan->capacity) {
        struct gv_use *uses = realloc(scan->uses, (2 * scan->capacity + 64) * sizeof *uses);
        if (!uses) return;
        scan->uses = uses;
        scan->capacity = 2 * scan->capacity + 64;
    }
    scan->uses[scan->count++] = use;
}

/* Returns the sum of their weights, which say how the process's time divides among them. */
static int64_t read_threads(struct process *process) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    struct thread_time *threads = gv_list_ids(&self.tids, path) ? calloc(self.tids.count, sizeof *threads) : NULL;
    if (!threads) return 0;
    size_t count = 0;
    int64_t total = 0;
    for (size_t i = 0; i < self.tids.count; i++) {
        struct gv_task_status status;
        int tid = self.tids.ids[i];
        if (!gv_read_status(process->pid, tid, &status)) continue;
        process->own |= !strcmp(status.name, gv_writer_name());
        const struct thread_time *before = find(tid, process->threads, process->thread_count, sizeof *before);
        int64_t weight = gv_most(status.cpu_ns - (before ? before->cpu_ns : 0), 0);
        if (status.state == 'R') weight += gv_clock_tick_ns() / 2; /* its time may not have reached the next step yet */
        threads[count++] = (struct thread_time){tid, status.cpu, status.cpu_ns, weight};
        total += weight;
    }
    free(process->threads);
    process->threads = threads;
    process->thread_count = count;
    return total;
}

static void look_at(struct process *process, int64_t used_ns, bool is_new) {
    struct gv_task_status status;
    if (!gv_read_status(process->pid, 0, &status)) return;
    struct gv_use use = {process->pid, status.cpu, "", used_ns,
                         is_new ? gv_most(gv_clock_ns(CLOCK_BOOTTIME) - status.start_ns, 0) : -1, 0};
    memcpy(use.name, status.name, sizeof use.name);
    int64_t reaped_ns = process->children_ns < 0 ? 0 : status.children_ns - process->children_ns;
    self.scan.ended_ns += reaped_ns;
    if (reaped_ns > self.scan.parent.cpu_ns) self.scan.parent = use, self.scan.parent.cpu_ns = reaped_ns;
    process->children_ns = status.children_ns;
    process->parent = status.parent;
    int64_t total = status.threads > 1 ? read_threads(process) : 0;
    if (!total) add_use(use);
    for (size_t i = 0; total && i < process->thread_count; i++) {
        use.cpu = process->threads[i].cpu;
        use.cpu_ns = (double)used_ns * process->threads[i].weight / total;
        if (use.cpu_ns) add_use(use);
    }
}

/* Its parent now counts all of its time, of which scans have already seen this much. */
static void forget(struct process *process) {
    self.scan.ended_ns -= process->cpu_ns + gv_most(process->children_ns, 0);
    free(process->threads);
}

struct gv_scan *gv_scan_processes(void) {
    struct gv_scan *scan = &self.scan;
    scan->count = scan->ended_ns = scan->parent.cpu_ns = 0;
    struct process *old = self.processes, *now = gv_list_ids(&self.pids, "/proc") ? calloc(self.pids.count, sizeof *now) : NULL;
    if (!now) return scan;
    size_t next = 0, count = 0;
    self.pid = getpid();
    for (size_t i = 0; i < self.pids.count; i++) {
        int pid = self.pids.ids[i];
        int64_t cpu_ns = pid == self.pid ? -1 : gv_process_cpu_ns(pid);
        if (cpu_ns < 0) continue;
        /* A clock that ran backwards belongs to a new process with the same id. */
        while (next < self.count && (old[next].pid < pid || (old[next].pid == pid && old[next].cpu_ns > cpu_ns))) forget(&old[next++]);
        bool known = next < self.count && old[next].pid == pid;
        struct process *process = &now[count++];
        *process = known ? old[next++] : (struct process){.pid = pid, .children_ns = old ? 0 : -1};
        if (old && cpu_ns - process->cpu_ns >= NOTABLE_NS) look_at(process, cpu_ns - process->cpu_ns, !known);
        process->cpu_ns = cpu_ns;
    }
    while (next < self.count) forget(&old[next++]);
    self.processes = now;
    self.count = count;
    free(old);
    return scan;
}

bool gv_is_own_process(int pid) {
    for (int generation = 0; generation < MAX_GENERATIONS && pid > 1; generation++) {
        if (pid == self.pid) return true;
        struct process *process = find(pid, self.processes, self.count, sizeof *process);
        struct gv_task_status status;
        if (!process) return false;
        if (!process->parent && gv_read_status(pid, 0, &status)) {
            process->parent = status.parent;
            if (status.threads > 1) read_threads(process);
        }
        if (process->own) return true;
        pid = process->parent;
    }
    return false;
}
