/* Samples on their way from the sampler to the writer, which takes them with gv_drain_stacks. */
#pragma once
#include "core/base.h"

void gv_queue_sample(const struct gv_stack_samples *row);
