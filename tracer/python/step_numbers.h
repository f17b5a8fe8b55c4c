/* How the program itself numbers its steps, which tells where a restarted job resumed. For the writer only. */
#pragma once
#include "core/text.h"

/* Has the main thread read them: at every call while the loop is young, and later only if a status is `due`. */
void gv_ask_for_step_numbers(bool due);
/* The status's `step_numbers`. */
void gv_describe_step_numbers(struct gv_text *status);
