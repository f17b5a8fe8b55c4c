/* A read or a write may wait for another process, through a pipe, a socket or a terminal. That is no file I/O. */
#pragma once
#include "core/activities.h"

/* Whether a name from gv_name_descriptor is that of such a channel. */
bool gv_is_channel(const char *name);
/* Records the calls as a wait. Safe in a signal handler, where the wait has no site. */
void gv_record_channel_wait(struct gv_activity_record record, const char *name);
