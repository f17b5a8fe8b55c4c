/* A thread can read its own waits for a core, and some counters, only through descriptors in the program's table. Those
 * are opened at the last moment at which the program has one thread, so that nothing can see it happen: before its
 * second thread starts, or recording does. They lie above the program's limit if there is room there, else high up. */
#pragma once
#include "core/counters.h"
#include "core/descriptor.h"

/* At load. */
void gv_watch_first_thread(const char *events);
/* Does its work once in each process. It also chooses the counters and loads the unwinder, since dlopen opens files too. */
void gv_prepare_while_alone(void);
/* The counters that were asked for and did not open, or NULL. */
const char *gv_missing_counters(void);
/* Hands the descriptors over, if the calling thread is the one that they were opened for. */
void gv_claim_descriptors(struct gv_descriptor *schedstat, struct gv_counter_set *counters);
