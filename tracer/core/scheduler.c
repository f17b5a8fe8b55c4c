#include "core/scheduler.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"

void gv_open_schedstat(struct gv_descriptor *schedstat) {
    char path[64]; /* Linux before 3.17 has no thread-self */
    snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", syscall(SYS_gettid));
    int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    *schedstat = gv_descriptor_of(fd >= 0 ? fd : open(path, O_RDONLY | O_CLOEXEC));
}

/* The file holds run time, run-queue wait and time slices; a kernel that keeps none of them prints zeros. */
int64_t gv_parse_queue_ns(const char *line) {
    char *next;
    strtoll(line, &next, 10);
    int64_t queue_ns = strtoll(next, &next, 10);
    return strtoll(next, NULL, 10) ? queue_ns : -1;
}

int64_t gv_read_queue_ns(struct gv_descriptor *schedstat) {
    struct stat status;
    if (!gv_descriptor_intact(schedstat, &status)) schedstat->open = false;
    char line[96];
    ssize_t length = schedstat->open ? pread(schedstat->fd, line, sizeof line - 1, 0) : 0;
    if (length <= 0) return -1;
    line[length] = 0;
    return gv_parse_queue_ns(line);
}

struct gv_usage gv_read_usage(struct gv_descriptor *schedstat, const struct gv_usage *before) {
    /* Reading the CPU clock updates the scheduler's accounts, which often ends the time slice. It comes
     * last, so that the wait which follows falls into the next sample's span and its queue time alike. */
    struct gv_usage usage = {.wall_ns = gv_clock_ns(CLOCK_MONOTONIC)};
    struct rusage counts = {0};
    getrusage(RUSAGE_THREAD, &counts);
    usage.switches = counts.ru_nvcsw + counts.ru_nivcsw + 1;
    /* A thread that has kept its core has not waited for it. That saves half of the system calls. */
    usage.queue_ns = usage.switches == before->switches ? before->queue_ns : gv_read_queue_ns(schedstat);
    usage.sleeps = counts.ru_nvcsw;
    usage.minor_faults = counts.ru_minflt;
    usage.major_faults = counts.ru_majflt;
    usage.cpu_ns = gv_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return usage;
}
