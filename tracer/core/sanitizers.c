/* AddressSanitizer refuses to start unless it is the first library, lest another one replace malloc. We replace none
 * of its allocation functions, and pass every call on to it. jsirun also says so in ASAN_OPTIONS, since a program may
 * define this function itself, as a script may set that variable. */
#include "core/record.h"
#include "core/settings.h"

GV_EXPORT const char *__asan_default_options(void);

__attribute__((no_sanitize("address"))) const char *__asan_default_options(void) { return GV_ASAN_OPTION; }
