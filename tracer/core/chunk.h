/* Headers and checksums. The functions return 0 or an errno value. */
#pragma once
#include "core/base.h"

int gv_write_file_header(int fd);
/* Completes the header with its magic number and checksums. */
int gv_write_chunk(int fd, struct gv_chunk_header header, const void *payload);
struct gv_chunk_header gv_json_header(enum gv_chunk_kind kind, size_t payload_bytes);
