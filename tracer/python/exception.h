/* Python's part in a failure. */
#pragma once
#include "core/text.h"

/* With the GIL: has the exception that ends the program recorded, by its type and lines. */
void py_watch_uncaught_exception(void);
/* For the writer, once the process exits with an error: defines the exception for which it called sys.exit, if any. */
void gv_define_handled_exception(void);
/* The calling thread's state in the interpreter, or NULL. Safe in a signal handler. */
const char *gv_python_state(void);
/* For the writer: appends `,"python_stack":[...]` of a thread that stands still. */
void gv_python_describe_stack(struct gv_text *text, const char *state);
