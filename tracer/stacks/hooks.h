/* Samples the stacks of the program's threads, and of its Python workers, from a thread of its own. No signal is sent. */
#pragma once
#include "core/base.h"

/* These three are the writer's. The sampler lives no longer than the writer does. */
void gv_sampler_start(void);
/* With `wait`, it returns once the thread has gone. Without, the sampler must not be started again. */
void gv_sampler_stop(bool wait);
/* Adds the samples so far to the evidence. */
void gv_drain_stacks(void);

bool gv_sampler_runs(void);
