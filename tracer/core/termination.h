/* A pool of processes ends its workers with SIGTERM, often before they have written anything. */
#pragma once

/* If this process is such a worker and leaves SIGTERM alone, has the trace written before that signal ends it. */
void gv_watch_termination(void);
