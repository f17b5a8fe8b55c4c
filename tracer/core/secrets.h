#pragma once
#include <stddef.h>

/* Copies an argument with its tokens and passwords masked. `previous` is the argument before it, or "".
 * `out` has room for twice the word's length, and 8 bytes more. */
void gv_mask_secrets(const char *previous, const char *word, char *out);
/* The same for a word of a command, with every value masked. */
void gv_drop_value(const char *const *words, int count, int index, char *out);
/* Masks every value after an equals sign, tokens, and a URL's user and query. Safe in a signal handler. */
void gv_mask_file_name(char *name, size_t size);
