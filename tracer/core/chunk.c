#include "core/chunk.h"

#include <sys/uio.h>

#include "core/clock.h"
#include "core/crc.h"

static int write_all(int fd, struct iovec *parts, int count) {
    while (count) {
        ssize_t written = writev(fd, parts, count);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return written ? errno : EIO;
        for (; count && (size_t)written >= parts->iov_len; count--) written -= parts++->iov_len;
        if (count) *parts = (struct iovec){(char *)parts->iov_base + written, parts->iov_len - written};
    }
    return 0;
}

int gv_write_file_header(int fd) {
    struct gv_file_header header = {.magic = GV_FILE_MAGIC, .version = GV_FORMAT_VERSION};
    header.header_crc = gv_crc32(&header, offsetof(struct gv_file_header, header_crc));
    return write_all(fd, &(struct iovec){&header, sizeof header}, 1);
}

struct gv_chunk_header gv_sealed(struct gv_chunk_header header, const void *payload) {
    header.magic = GV_CHUNK_MAGIC;
    header.payload_crc = gv_crc32(payload, header.payload_bytes);
    header.header_crc = gv_crc32(&header, offsetof(struct gv_chunk_header, header_crc));
    return header;
}

int gv_write_chunk_after(int fd, const void *earlier, size_t earlier_bytes, struct gv_chunk_header header, const void *payload) {
    header = gv_sealed(header, payload);
    return write_all(fd, (struct iovec[]){{(void *)earlier, earlier_bytes}, {&header, sizeof header}, {(void *)payload, header.payload_bytes}}, 3);
}

struct gv_chunk_header gv_json_header(enum gv_chunk_kind kind, size_t payload_bytes) {
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    return (struct gv_chunk_header){
        .kind = kind, .encoding = GV_ENCODING_JSON, .payload_bytes = payload_bytes, .begin_ns = now_ns, .end_ns = now_ns};
}
