/* Who else ran on the cores for which this process's threads waited. */
#pragma once
#include "evidence/threads.h"

void gv_start_watching_intruders(int64_t time_ns);
/* `throttled_ns` is how long a quota stopped all of the threads. */
void gv_watch_intruders(int64_t time_ns, int64_t span_ns, const struct gv_thread_summary *threads, int64_t throttled_ns);
