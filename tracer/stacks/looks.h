/* One look at one thread, and the samples that come of it. For the sampler only. */
#pragma once
#include "stacks/targets.h"

/* Samples the thread where it runs or is blocked now. Returns the CPU time that it has used since the last look. */
int64_t gv_look_at(struct gv_target *target, int64_t now_ns);
/* Completes the sample that waits for a snapshot, if that has come. */
void gv_develop(struct gv_target *target);
/* Gives up the sample that it holds back, as it is. */
void gv_release_sample(struct gv_target *target);
