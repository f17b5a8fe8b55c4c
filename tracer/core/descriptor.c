#include "core/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#define FIRST_HIGH_FD 700 /* leaves room for all of ours under the usual limit of 1,024 */

int gv_move_aside(int fd) {
    if (fd < 0) return fd;
    for (int lowest = FIRST_HIGH_FD; lowest > fd; lowest /= 2) {
        int moved = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
        if (moved < 0) continue;
        close(fd);
        return moved;
    }
    return fd;
}

struct gv_descriptor gv_descriptor_of(int fd) {
    struct stat status;
    if (fd < 0 || fstat(fd, &status)) return (struct gv_descriptor){0};
    return (struct gv_descriptor){true, fd, status.st_dev, status.st_ino};
}

bool gv_descriptor_intact(const struct gv_descriptor *descriptor, struct stat *status) {
    return descriptor->open && !fstat(descriptor->fd, status) && status->st_dev == descriptor->device &&
           status->st_ino == descriptor->inode;
}

void gv_descriptor_close(struct gv_descriptor *descriptor) {
    struct stat status;
    if (gv_descriptor_intact(descriptor, &status)) close(descriptor->fd);
    descriptor->open = false;
}

size_t gv_read_file(const char *path, char *buffer, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, buffer, size - 1);
    if (fd >= 0) close(fd);
    if (length < 0) length = 0;
    buffer[length] = 0;
    return length;
}
