/* Chooses the beats: a few edges of the main thread that stand for its loops, and get a row at each pass. */
#pragma once
#include "thin/passes.h"

/* Call it at even intervals. Returns the edge that most likely belongs to the program's step, or NULL. */
const struct gv_edge *gv_choose_beats(void);
