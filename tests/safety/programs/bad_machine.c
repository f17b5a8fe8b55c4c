/* Preloaded after the tracer. FAULT names what is wrong with this machine. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int has(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

static int doomed = -1;

ssize_t writev(int fd, const struct iovec *parts, int count) {
    static int chunks;
    ssize_t (*next)(int, const struct iovec *, int) = dlsym(RTLD_NEXT, "writev");
    if (count == 2 && parts->iov_len >= 4 && !memcmp(parts->iov_base, "CHNK", 4) && ++chunks > 2) {
        if (has("quota")) return errno = EDQUOT, -1;
        if (has("1 MB quota") && lseek(fd, 0, SEEK_END) + parts[1].iov_len > 1000000) return errno = EDQUOT, -1;
        if (has("late error")) doomed = fd;
        while (has("stall") && access("resume", F_OK)) usleep(1000);
    }
    return next(fd, parts, count);
}

/* As on NFS, where a write seems to work. */
int close(int fd) {
    int (*next)(int) = dlsym(RTLD_NEXT, "close");
    struct stat closed, trace;
    int fails = !fstat(doomed, &trace) && !fstat(fd, &closed) && closed.st_ino == trace.st_ino && closed.st_dev == trace.st_dev;
    return next(fd) ? -1 : fails ? errno = EIO, -1 : 0;
}
