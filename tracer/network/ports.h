/* The host's network interfaces and RDMA ports, whose counters any user may read. */
#pragma once
#include "core/base.h"

/* Adds a row for each that carried anything. Returns how many, or -1 if the kernel does not tell.
 * With a `span_ns` of 0, it only takes the first readings. */
int gv_sample_ports(int64_t time_ns, int64_t span_ns);
