/* How long main memory takes to answer. Traffic from any core of the host makes that longer. */
#pragma once
#include <stdint.h>

#define GV_LATENCY_LOADS 16

/* Once, before any thread measures. */
void gv_prepare_latency(void);
/* Ticks for GV_LATENCY_LOADS loads, one after the other; 0 on an architecture that cannot flush a line. */
int64_t gv_time_latency(void);
