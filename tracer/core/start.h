/* The start of the recording, at the first traced call. */
#pragma once
#include "core/base.h"

/* At load, before the program can change its environment or arguments: copies what the start will need. */
void gv_prepare_start(int argc, char **argv);
/* Creates the file, if this is the first call. Returns whether the process records. */
bool gv_start_recording(void);
