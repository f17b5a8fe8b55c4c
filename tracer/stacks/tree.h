/* Gives each stack its id, and defines what is new. A stack is a frame and its caller's stack; 0 is the empty one.
 * For the sampler only. */
#pragma once
#include "python/remote.h"
#include "stacks/unwinding.h"

/* Both take frames innermost first. */
uint32_t gv_python_stack_id(const struct py_process *process, const struct py_frame *frames, int count);
uint32_t gv_native_stack_id(uint32_t caller, const struct gv_native_frame *frames, int count);
