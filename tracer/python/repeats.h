/* The steps of a loop that has no optimizer: calls of a model's `generate`, or of a function that JAX has compiled. */
#pragma once
#include "core/base.h"

/* A model looks up its tokens. */
void py_tokens_enter(void);
/* Autograd is switched on or off, as it is around every call of `generate`. */
void py_autograd_switches(void);
/* Such a call has returned, which began at the tick `start`. */
void py_repeatable_call_ends(int64_t start);
/* With the GIL. May be repeated, until JAX has been imported. */
void py_watch_jax(void);
