/* What the writer calls to watch its host's network. Of a job's processes on one host, only one does the work. */
#pragma once
#include "core/base.h"

/* Adds the rows of the span that ends now, if that is due. */
void gv_watch_network(void);
