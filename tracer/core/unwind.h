#pragma once

/* Fills `frames` with return addresses, starting in the caller. Valid after gv_load_unwinder. */
extern int (*gv_unwind)(void **frames, int most);

/* Returns "libgcc" or "none". */
const char *gv_load_unwinder(void);
