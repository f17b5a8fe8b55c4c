#include "stacks/queue.h"

#include "core/evidence.h"
#include "core/fork.h"
#include "core/record.h"
#include "stacks/hooks.h"

#define CAPACITY 8192 /* a minute's samples */

static struct gv_stack_samples rows[CAPACITY];
static _Atomic uint64_t head, tail;

GV_AFTER_FORK { head = tail = 0; }

void gv_queue_sample(const struct gv_stack_samples *row) {
    if (head - tail == CAPACITY) return gv_warn("some samples of stacks are lost: the trace's file system stood still for too long.");
    rows[head % CAPACITY] = *row;
    head++;
}

void gv_drain_stacks(void) {
    for (uint64_t end = head; tail != end; tail++) gv_add_evidence(GV_TABLE_STACK_SAMPLES, &rows[tail % CAPACITY]);
}
