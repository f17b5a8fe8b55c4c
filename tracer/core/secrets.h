#pragma once

/* Copies an argument with its tokens and passwords masked. `previous` is the argument before it, or "".
 * `out` has room for twice the word's length, and 8 bytes more. */
void gv_mask_secrets(const char *previous, const char *word, char *out);
