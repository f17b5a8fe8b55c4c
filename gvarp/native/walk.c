/* Walks the chunk headers of a file. A job of days has millions of them. */
#include <errno.h>
#include <unistd.h>

#include "common.h"

#define MAX_TIME_NS ((int64_t)1 << 62)
/* Short chunks are read many at a time. Of long ones, only the header is read. */
#define WINDOW_BYTES 65536
#define SHORT_CHUNK_BYTES 8192

/* The first checksum builds tables, which two threads must not do at once. */
__attribute__((constructor)) static void prepare_checksums(void) { gv_crc32("", 0); }

static bool is_sound(const struct gv_chunk_header *header)
{
    return header->magic == GV_CHUNK_MAGIC &&
           header->header_crc == gv_crc32(header, offsetof(struct gv_chunk_header, header_crc)) &&
           header->payload_bytes <= GV_MAX_CHUNK_BYTES && header->rows <= GV_MAX_TABLE_ROWS &&
           -MAX_TIME_NS < header->begin_ns && header->begin_ns <= header->end_ns && header->end_ns < MAX_TIME_NS &&
           0 <= header->first_operation && header->first_operation < MAX_TIME_NS;
}

/* Lists the chunks from `offset` on, until one is unsound or would begin too near `size`. The last one's payload may
 * reach beyond `size`. Returns their number, or -1 with errno. */
int64_t gv_walk(int descriptor, int64_t offset, int64_t size, struct gv_chunk *chunks, int64_t room)
{
    char window[WINDOW_BYTES];
    struct gv_chunk_header header;
    int64_t count = 0, first = 0, end = 0, short_ones = 0;
    while (count < room && offset + (int64_t)sizeof header <= size) {
        if (offset + (int64_t)sizeof header > end) {
            int64_t wanted = short_ones > 1 ? WINDOW_BYTES : sizeof header, got;
            while ((got = pread(descriptor, window, wanted, offset)) < 0)
                if (errno != EINTR)
                    return -1;
            if (got < (int64_t)sizeof header)
                break;
            first = offset;
            end = offset + got;
        }
        memcpy(&header, window + (offset - first), sizeof header);
        if (!is_sound(&header))
            break;
        offset += sizeof header;
        chunks[count++] = (struct gv_chunk){offset,          header.kind,     header.encoding, header.payload_bytes,
                                            header.payload_crc, header.thread, header.rows,     header.begin_ns,
                                            header.end_ns,   header.first_operation, header.previous_node};
        offset += header.payload_bytes;
        short_ones = header.payload_bytes < SHORT_CHUNK_BYTES ? short_ones + 1 : 0;
    }
    return count;
}
