/* Reading what the kernel tells about tasks. For the writer only. */
#pragma once
#include <sched.h>

#include "core/descriptor.h"

#define GV_MAX_CORES 8192
#define GV_TASK_NAME_BYTES 64 /* kernel threads have longer names than the 15 bytes of others */
/* The names of the tracer's own threads begin so. */
#define GV_OWN_THREAD_PREFIX "gvarp-"

/* The name of the writer thread. It is equal within a job, and so tells the job's processes from intruders. */
const char *gv_writer_name(void);

struct gv_cores {
    cpu_set_t sets[GV_MAX_CORES / CPU_SETSIZE];
};

static inline bool gv_has_core(const struct gv_cores *cores, int cpu) {
    return cpu >= 0 && CPU_ISSET_S(cpu, sizeof *cores, cores->sets);
}

static inline void gv_add_core(struct gv_cores *cores, int cpu) {
    if (cpu >= 0) CPU_SET_S(cpu, sizeof *cores, cores->sets);
}

static inline int gv_count_cores(const struct gv_cores *cores) { return CPU_COUNT_S(sizeof *cores, cores->sets); }

/* A line of /proc/PID/stat. Its times come in steps of 10 ms. */
struct gv_task_status {
    char name[GV_TASK_NAME_BYTES], state;
    int parent, threads, cpu;
    int64_t major_faults, cpu_ns;
    int64_t children_ns; /* of the children that have ended */
    int64_t start_ns;    /* on CLOCK_BOOTTIME */
};

bool gv_parse_status(const char *line, struct gv_task_status *status);
/* Of a thread, or of the whole process if `tid` is 0. */
bool gv_read_status(int pid, int tid, struct gv_task_status *status);

/* Like gv_read_file, but the file stays open in `descriptor`, which starts as zeros. */
size_t gv_reread(struct gv_descriptor *descriptor, const char *path, char *buffer, size_t size);
/* The number after `key`, which begins a line of the text; or -1. */
int64_t gv_number_after(const char *text, const char *key);
/* In the units of /proc/stat. */
int64_t gv_clock_tick_ns(void);

/* Exact CPU times without opening a file, or -1 once the task is gone. The thread must be one of this process. */
int64_t gv_thread_cpu_ns(int tid);
int64_t gv_process_cpu_ns(int pid);

/* The directory's numeric entries, in rising order. They last until the next call with the same `list`. */
struct gv_ids {
    int *ids;
    size_t count, capacity;
};

bool gv_list_ids(struct gv_ids *list, const char *directory);
