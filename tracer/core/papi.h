/* libpapi, loaded at run time, for the counters that the table of perf events lacks. */
#pragma once
#include "core/base.h"

#define GV_PAPI_NONE -1

bool gv_papi_load(void);
/* Starts counting in the calling thread. Returns the event set, or GV_PAPI_NONE. */
int gv_papi_open(const char *const *names, int count);
bool gv_papi_read(int set, int64_t *values);
void gv_papi_close(int set);
