/* What the launchers tell a process in its environment. */
#pragma once
#include "core/identity.h"

/* Sets `rank`, `size` and `local_size`. */
void gv_find_rank(struct gv_identity *identity);
/* Sets `run`, once `host` and the sizes are known. */
void gv_find_run(struct gv_identity *identity);
/* Empty if it is not set. */
const char *gv_variable(const char *name);
/* What ties this start of the job to its earlier ones. */
void gv_find_attempt(struct gv_identity *identity);
