/* Fixed work, timed on the calling thread's core: it tells a slower core from a program that does more.
 * The loops use integer registers alone, so they touch neither the data cache nor the vector units' clock. */
#pragma once
#include "core/base.h"

/* Both return ticks. The first takes about a microsecond, and the second half of that. */
int64_t gv_time_reference(void);
int64_t gv_time_chain(void);
