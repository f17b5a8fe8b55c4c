/* Puts the function and line of each call site and sampled address into the trace, so that they survive a rebuild and another machine. */
#pragma once
#include "core/modules.h"

/* `address` is a return address in the module's file. The module must have its id. */
void gv_name_later(const struct gv_module *module, uintptr_t address);
/* The same for an address in a sampled stack. Returns whether it is new. */
bool gv_name_sampled(const struct gv_module *module, uintptr_t address);
/* For the writer: works on the waiting sites for a moment, or before a flush for longer. */
void gv_name_sites(bool flushing);
