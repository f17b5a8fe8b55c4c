#pragma once
#include "core/base.h"

/* zlib's CRC-32. For one thread only: the first call builds the tables. */
uint32_t gv_crc32(const void *data, size_t bytes);
