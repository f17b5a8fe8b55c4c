/* The job's TCP connections to other hosts, as the kernel describes them to any user (see sock_diag(7)). */
#pragma once
#include "core/base.h"

/* False if the kernel does not tell. */
bool gv_read_connections(void);
/* Adds a row for each pair of addresses that was in use between the last two readings, and returns how many. */
int gv_add_connections(int64_t time_ns, int64_t span_ns);
