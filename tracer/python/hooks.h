/* What the core asks of the Python source. */
#pragma once
#include "core/record.h"
#include "core/text.h"

struct gv_site_cache;

/* Whether this process runs an interpreter whose stacks can be read. */
extern _Atomic bool gv_python_found;

/* Looks for an interpreter, and sets the hooks going. For a thread that records, under no lock. */
void gv_python_start(void);
/* Only looks for it, and returns gv_python_found. For any thread, under no lock. */
bool gv_python_find(void);
/* False with --no-python-hooks. */
bool gv_python_wanted(void);
/* The node for a call of `function` from the calling thread's line of Python; `native` if there is none. */
uint32_t gv_python_node(struct gv_site_cache *cache, const struct gv_function *function, uint32_t native);
/* Appends `,"python_stack":[...]` if `thread`, or the main one for NULL, has finished no call since the last status.
 * For the writer only. It needs no GIL, and does not stop the thread. */
void gv_python_describe_if_stuck(struct gv_text *text, const struct gv_thread *thread);
