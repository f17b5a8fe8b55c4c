/* The function that a call would have reached, had this library not been preloaded. */
#pragma once

/* `name` must be a literal, and `caller` is the call's return address. NULL if no loaded library defines it.
 * After the first time for a name and caller, this takes no lock. */
void *gv_next_function(const char *name, void *caller);
