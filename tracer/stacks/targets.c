#include "stacks/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/fork.h"
#include "evidence/proc.h"
#include "python/hooks.h"

#define MAX_TARGETS 2048
#define MAX_PYTHON_THREADS 512
#define MAX_CHILDREN 64 /* that are looked at, of one thread */
#define GENERATIONS 2   /* a fork server's workers are grandchildren */
#define MAX_OPEN_FILES 256

static struct gv_ids tids;
static struct py_thread python_threads[MAX_PYTHON_THREADS];

GV_AFTER_FORK { tids = (struct gv_ids){0}; }

int64_t gv_target_cpu_ns(const struct gv_target *target) {
    return target->whose == GV_WHOSE_WORKER ? gv_process_cpu_ns(target->tid) : gv_thread_cpu_ns(target->tid);
}

bool gv_target_runnable(struct gv_target *target) {
    char path[64], line[1024];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", target->process.pid, target->tid);
    /* The name may hold spaces and parentheses. The state follows it. */
    const char *name_end = gv_reread(&target->status, path, line, sizeof line) ? strrchr(line, ')') : NULL;
    if (target->status.fd > MAX_OPEN_FILES) gv_descriptor_close(&target->status);
    target->ours = name_end && strstr(line, " (" GV_OWN_THREAD_PREFIX);
    return name_end && name_end[1] && name_end[2] == 'R';
}

static struct gv_target *find(struct gv_targets *targets, int tid) {
    for (size_t i = 0; i < targets->count; i++)
        if (targets->all[i].tid == tid) return &targets->all[i];
    return NULL;
}

static struct gv_target *add(struct gv_targets *targets, struct py_process process, int tid, enum gv_whose whose, int64_t now_ns) {
    if (targets->count == targets->capacity) {
        size_t capacity = 2 * targets->capacity + 16;
        struct gv_target *all = targets->count < MAX_TARGETS ? realloc(targets->all, capacity * sizeof *all) : NULL;
        if (!all) return NULL;
        targets->all = all, targets->capacity = capacity;
    }
    struct gv_target *target = &targets->all[targets->count++];
    *target = (struct gv_target){.tid = tid, .whose = whose, .process = process, .looked_ns = now_ns};
    target->clock_ns = gv_target_cpu_ns(target);
    gv_target_runnable(target);
    gv_descriptor_close(&target->status);
    return target;
}

void gv_remove_target(struct gv_targets *targets, struct gv_target *target) {
    gv_camera_close(&target->camera);
    gv_descriptor_close(&target->status);
    *target = targets->all[--targets->count];
}

/* Before it starts, a new thread's state has its parent's id. So of two states with one id, the older counts. */
static void find_python_threads(struct gv_targets *targets, const struct py_process *process) {
    for (int i = 0, count = py_list_threads(process, python_threads, MAX_PYTHON_THREADS); i < count; i++) {
        struct gv_target *target = find(targets, python_threads[i].tid);
        if (target && target->process.pid == process->pid) target->python = python_threads[i];
    }
}

/* A worker is a child that runs the same interpreter. Only its main thread is sampled. */
static void find_workers(struct gv_targets *targets, int pid, int tid, int generations, int64_t now_ns) {
    char path[64], children[8 * MAX_CHILDREN], *next = children;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
    if (!gv_read_file(path, children, sizeof children)) return;
    for (int child; (child = strtol(next, &next, 10)) > 0 && *next == ' ';) {
        struct gv_target *worker = find(targets, child);
        struct py_process process;
        if (!worker && py_find_process(child, &process)) worker = add(targets, process, child, GV_WHOSE_WORKER, now_ns);
        if (!worker) continue;
        if (!worker->python.state) find_python_threads(targets, &worker->process);
        /* One that has no interpreter yet, or has called exec since it was forked, is looked for anew next time. */
        worker->listed = worker->python.state;
        if (generations > 1 && !worker->active) find_workers(targets, child, child, generations - 1, now_ns);
    }
}

void gv_update_targets(struct gv_targets *targets, int64_t now_ns) {
    struct py_process own = {getpid(), 0};
    if (!gv_list_ids(&tids, "/proc/self/task")) return;
    for (size_t i = 0; i < targets->count; i++) targets->all[i].listed = targets->all[i].whose == GV_WHOSE_WORKER && targets->all[i].python.state;
    for (size_t i = 0; i < tids.count; i++) {
        int tid = tids.ids[i];
        struct gv_target *target = find(targets, tid) ?: add(targets, own, tid, tid == own.pid ? GV_WHOSE_MAIN : GV_WHOSE_THREAD, now_ns);
        if (target) target->listed = true, target->python.state = NULL;
    }
    if (!gv_python_found) return;
    find_python_threads(targets, &own);
    for (size_t i = 0, count = targets->count; i < count; i++) {
        struct gv_target *target = &targets->all[i];
        if (target->whose == GV_WHOSE_MAIN || (target->whose == GV_WHOSE_THREAD && target->python.state && target->active))
            find_workers(targets, own.pid, target->tid, GENERATIONS, now_ns);
    }
}
