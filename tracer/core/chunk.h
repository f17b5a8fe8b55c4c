/* Headers and checksums. The functions that write return 0 or an errno value. */
#pragma once
#include "core/base.h"

int gv_write_file_header(int fd);
/* Completes the header with its magic number and checksums. */
struct gv_chunk_header gv_sealed(struct gv_chunk_header header, const void *payload);
/* Seals the chunk, and writes it in one call with the `earlier` ones, which are sealed already. */
int gv_write_chunk_after(int fd, const void *earlier, size_t earlier_bytes, struct gv_chunk_header header, const void *payload);
GV_INLINE int gv_write_chunk(int fd, struct gv_chunk_header header, const void *payload) { return gv_write_chunk_after(fd, NULL, 0, header, payload); }
struct gv_chunk_header gv_json_header(enum gv_chunk_kind kind, size_t payload_bytes);
