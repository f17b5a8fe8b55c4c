/* The sockets of the user's processes that are no part of this job, such as those of another job on the same host. */
#pragma once
#include "core/base.h"

/* Calls `visit` with the inode of each. Processes that /proc hides are left out. */
void gv_visit_strangers_sockets(void (*visit)(uint32_t inode));
