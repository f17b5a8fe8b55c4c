/* Preloaded after the tracer. FAULT names what is wrong with this machine. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int has(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

/* Looked up once: a sanitizer's report closes files while it holds the loader's lock, for which dlsym may wait. */
#define NEXT(name) ({ static void *next_; next_ ?: (next_ = dlsym(RTLD_NEXT, name)); })

static int doomed = -1;

ssize_t writev(int fd, const struct iovec *parts, int count) {
    static int chunks;
    ssize_t (*next)(int, const struct iovec *, int) = NEXT("writev");
    if (count == 3 && parts[1].iov_len >= 4 && !memcmp(parts[1].iov_base, "CHNK", 4) && ++chunks > 2) {
        if (has("quota")) return errno = EDQUOT, -1;
        if (has("1 MB quota") && lseek(fd, 0, SEEK_END) + parts[0].iov_len + parts[2].iov_len > 1000000) return errno = EDQUOT, -1;
        if (has("late error")) doomed = fd;
        while (has("stall") && access("resume", F_OK)) usleep(1000);
    }
    return next(fd, parts, count);
}

/* As on NFS, where a write seems to work. */
int close(int fd) {
    int (*next)(int) = NEXT("close");
    struct stat closed, trace;
    int fails = !fstat(doomed, &trace) && !fstat(fd, &closed) && closed.st_ino == trace.st_ino && closed.st_dev == trace.st_dev;
    return next(fd) ? -1 : fails ? errno = EIO, -1 : 0;
}

/* quotactl_fd, for a user with 1.5 MB left under the soft limit. */
long syscall(long number, ...) {
    long (*next)(long, ...) = NEXT("syscall"), words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
    va_end(rest);
    if (number != 443 || !has("told quota") || (int)words[1] != (int)QCMD((unsigned)Q_GETQUOTA, USRQUOTA))
        return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    *(struct dqblk *)words[3] = (struct dqblk){.dqb_bhardlimit = 9000, .dqb_bsoftlimit = 2000, .dqb_curspace = 500 << 10};
    return 0;
}
