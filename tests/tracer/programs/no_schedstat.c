/* Preloaded, it makes the kernel look like one that keeps no scheduler statistics. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AT_FDCWD -100

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    unsigned mode = va_arg(rest, unsigned);
    va_end(rest);
    return strstr(path, "/schedstat") ? (errno = ENOENT, -1) : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
