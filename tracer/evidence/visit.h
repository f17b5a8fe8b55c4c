/* The speed of a core whose thread never enters the tracer. */
#pragma once
#include "core/base.h"

/* Runs the reference loop on the core `cpu` of thread `tid`, which then waits for some microseconds. Unlike a signal,
 * that interrupts none of its system calls. 0 if it could not be done. For the writer only. */
int64_t gv_reference_ps_beside(int tid, int cpu);
