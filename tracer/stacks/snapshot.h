/* A copy of another thread's registers and of the top of its stack. */
#pragma once
#include "core/descriptor.h"

#define GV_SNAPSHOT_BYTES 32000 /* with its registers, a sample then fits in eight pages */

struct gv_snapshot {
    uintptr_t pc, sp;
    uintptr_t fp, lr; /* the frame pointer, and Arm's link register; 0 if unknown */
    bool prompt;      /* tries came soon after each other */
    bool late;        /* the thread was in the kernel at the first one */
    size_t bytes;
    uint64_t stack[GV_SNAPSHOT_BYTES / 8]; /* from `sp` upwards */
};

/* A perf event that takes one snapshot of a running thread each time that it is asked to. It starts as zeros. */
struct gv_camera {
    struct gv_descriptor event;
    struct perf_event_mmap_page *ring;
    uint64_t clock_ns, period_ns;
    double kernel_share;
    bool armed;
};

/* Returns 0, or the errno value with which the kernel refused. */
int gv_camera_open(struct gv_camera *camera, int tid);
void gv_camera_close(struct gv_camera *camera);
/* Asks for a snapshot once the thread has run for a moment, and is in code of its own. A `prompt` one comes sooner. */
void gv_camera_arm(struct gv_camera *camera, bool prompt);
/* False while there is none. */
bool gv_camera_take(struct gv_camera *camera, struct gv_snapshot *snapshot);

/* Of a thread that sleeps in the kernel, for which no perf event is needed. False if it has woken. */
bool gv_snapshot_of_sleeper(int pid, int tid, struct gv_snapshot *snapshot);
