/* Sends some loaded files' calls of a library function to a wrapper. Unlike exporting that name, this leaves every
 * other file alone, and every program that is no Python. */
#pragma once
#include "core/base.h"

struct gv_redirection {
    const char *name;
    void *wrapper;
    void **real; /* set before the wrapper can be called */
};

/* In the file that holds `address`, and in those whose path contains `path_part`; either may be NULL. None of them may
 * be in the middle of being loaded. Returns whether any of them calls one of the functions. */
bool gv_redirect(const void *address, const char *path_part, const struct gv_redirection *redirections, size_t count);
/* Grows whenever a file is loaded. */
uint64_t gv_files_loaded(void);
