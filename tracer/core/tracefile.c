#include "core/tracefile.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/chunk.h"

static int open_file(struct gv_trace_file *file, int flags) {
    file->descriptor = gv_descriptor_of(open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666));
    return file->descriptor.open ? 0 : errno;
}

int gv_file_create(struct gv_trace_file *file) {
    file->bytes = file->waiting_bytes = file->gathers = 0;
    return open_file(file, O_CREAT | O_EXCL);
}

int gv_file_reopen(struct gv_trace_file *file) {
    struct stat status;
    if (!gv_descriptor_intact(&file->descriptor, &status)) return open_file(file, 0);
    return !status.st_nlink && access(file->path, F_OK) ? ENOENT : 0;
}

int gv_file_truncate(struct gv_trace_file *file, int64_t bytes) {
    int error = gv_file_reopen(file);
    if (!error && ftruncate(file->descriptor.fd, bytes)) error = errno;
    if (!error) file->bytes = bytes;
    return error;
}

int gv_file_append(struct gv_trace_file *file, struct gv_chunk_header header, const void *payload) {
    size_t chunk_bytes = sizeof header + header.payload_bytes, waiting_bytes = file->waiting_bytes;
    file->gathers &= header.kind != GV_CHUNK_STATUS;
    if (file->gathers && file->bytes && waiting_bytes + chunk_bytes <= sizeof file->waiting) {
        header = gv_sealed(header, payload);
        memcpy(mempcpy(file->waiting + waiting_bytes, &header, sizeof header), payload, header.payload_bytes);
        file->waiting_bytes += chunk_bytes;
        file->bytes += chunk_bytes;
        return 0;
    }
    file->waiting_bytes = 0;
    file->bytes -= waiting_bytes;
    int error = gv_file_reopen(file);
    if (error) return error;
    if (!file->bytes) error = gv_write_file_header(file->descriptor.fd);
    if (!error) error = gv_write_chunk_after(file->descriptor.fd, file->waiting, waiting_bytes, header, payload);
    if (!error) file->bytes += (file->bytes ? 0 : sizeof(struct gv_file_header)) + waiting_bytes + chunk_bytes;
    else if (file->bytes) gv_file_truncate(file, file->bytes); /* where that fails too, the reader copes with a cut file */
    else unlink(file->path);
    return error;
}

/* NFS writes back, and reports a full disk or quota, when any descriptor of the file is closed. */
int gv_file_deliver(struct gv_trace_file *file) {
    struct stat status;
    if (!gv_descriptor_intact(&file->descriptor, &status)) return 0;
    int copy = fcntl(file->descriptor.fd, F_DUPFD_CLOEXEC, file->descriptor.fd);
    return copy >= 0 && close(copy) && errno != EINTR ? errno : 0;
}
