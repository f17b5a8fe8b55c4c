#pragma once

/* Fills `frames` with return addresses, starting in the caller. Valid after gv_load_unwinder. */
extern int (*gv_unwind)(void **frames, int most);
/* The same, but it finds no frame in a signal handler, or before gv_load_unwinder. It walks the whole stack. */
int gv_unwind_unless_in_handler(void **frames, int most);

/* Returns "libgcc" or "none". */
const char *gv_load_unwinder(void);
