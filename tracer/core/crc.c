/* The analysis checks the chunks with the same code. */
#include "core/crc.h"

#include "native/crc.c"
