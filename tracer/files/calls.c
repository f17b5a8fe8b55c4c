/* libc's file calls. C++ streams, the Fortran runtimes and Python all come through these; for stdio, see streams.c. */
#undef _FORTIFY_SOURCE /* it would define some of them inline */
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/record.h"
#include "failures/hooks.h"
#include "files/timing.h"

static GV_COLD void *find_next(void *_Atomic *next, const char *name) {
    int error = errno;
    void *function = *next = dlsym(RTLD_NEXT, name);
    errno = error;
    return function;
}

/* The function is looked up at load, because dlsym is not safe after a fork or in a signal handler. Other libraries'
 * constructors may call it before that. */
#define WRAPPER(type, name, parameters)                                                         \
    static void *_Atomic next_##name;                                                           \
    __attribute__((constructor)) static void find_##name(void) { find_next(&next_##name, #name); } \
    GV_EXPORT type name parameters;                                                             \
    GV_EXPORT type name parameters
#define NEXT(name) ((__typeof__(&name))(GV_LOAD(next_##name, relaxed) ?: find_next(&next_##name, #name)))

/* The way of a trusted stream has a function to itself, which saves no registers. */
#define TRANSFER(kind, name, parameters, arguments) TRANSFER_WITH((void)0, kind, name, parameters, arguments)
#define TRANSFER_WITH(if_untimed, kind, name, parameters, arguments)                  \
    __attribute__((noinline)) static ssize_t timed_##name parameters;                 \
    WRAPPER(ssize_t, name, parameters) {                                              \
        if (!gv_continues_trusted_stream(fd)) return timed_##name arguments;          \
        __typeof__(&name) next = GV_LOAD(next_##name, relaxed);                       \
        return gv_end_trusted_transfer(GV_ACTIVITY_FILE_##kind, next arguments);      \
    }                                                                                 \
    static ssize_t timed_##name parameters {                                          \
        if (!gv_times_files()) return if_untimed, NEXT(name) arguments;               \
        int64_t start = gv_begin_transfer(fd);                                        \
        ssize_t result = NEXT(name) arguments;                                        \
        gv_end_transfer(start, GV_ACTIVITY_FILE_##kind, fd, result);                  \
        return result;                                                                \
    }
#define TRANSFER_AT(kind, name, name64, parameters, arguments) \
    TRANSFER(kind, name, parameters, arguments) TRANSFER(kind, name64, parameters, arguments)

TRANSFER(READ, read, (int fd, void *data, size_t size), (fd, data, size))
TRANSFER(READ, __read_chk, (int fd, void *data, size_t size, size_t room), (fd, data, size, room))
TRANSFER(READ, readv, (int fd, const struct iovec *parts, int count), (fd, parts, count))
TRANSFER_AT(READ, pread, pread64, (int fd, void *data, size_t size, off_t at), (fd, data, size, at))
TRANSFER_AT(READ, __pread_chk, __pread64_chk, (int fd, void *data, size_t size, off_t at, size_t room), (fd, data, size, at, room))
TRANSFER_AT(READ, preadv, preadv64, (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
TRANSFER_AT(READ, preadv2, preadv64v2, (int fd, const struct iovec *parts, int count, off_t at, int flags), (fd, parts, count, at, flags))
TRANSFER_WITH(gv_notice_abort_request(fd, data, size), WRITE, write, (int fd, const void *data, size_t size), (fd, data, size))
TRANSFER(WRITE, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count))
TRANSFER_AT(WRITE, pwrite, pwrite64, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
TRANSFER_AT(WRITE, pwritev, pwritev64, (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
TRANSFER_AT(WRITE, pwritev2, pwritev64v2, (int fd, const struct iovec *parts, int count, off_t at, int flags), (fd, parts, count, at, flags))

#define SYNC(name, file, parameters, arguments)                      \
    WRAPPER(int, name, parameters) {                                 \
        if (!gv_times_files()) return NEXT(name) arguments;          \
        gv_show_file(file);                                          \
        int64_t start = gv_ticks();                                  \
        int result = NEXT(name) arguments;                           \
        gv_note_file_call(GV_ACTIVITY_FILE_SYNC, start, file, NULL); \
        return result;                                               \
    }

SYNC(fsync, fd, (int fd), (fd))
SYNC(fdatasync, fd, (int fd), (fd))
SYNC(syncfs, fd, (int fd), (fd))
SYNC(sync_file_range, fd, (int fd, off64_t at, off64_t size, unsigned flags), (fd, at, size, flags))
SYNC(msync, -1, (void *address, size_t size, int flags), (address, size, flags))

WRAPPER(void, sync, (void)) {
    int64_t start = gv_ticks();
    NEXT(sync)();
    if (gv_times_files()) gv_note_file_call(GV_ACTIVITY_FILE_SYNC, start, -1, NULL);
}

/* After these errors the kernel has surely read the path, so it can be read here too. */
static void note_open(int64_t start, int fd, const char *path) {
    if (fd >= 0) gv_note_file_call(GV_ACTIVITY_FILE_OPEN, start, fd, NULL);
    else if (errno == ENOENT || errno == EACCES || errno == EEXIST || errno == ESTALE || errno == EIO || errno == ETIMEDOUT)
        gv_note_file_call(GV_ACTIVITY_FILE_OPEN, start, -1, path);
}

#define OPEN(name, parameters, prologue, arguments)         \
    WRAPPER(int, name, parameters) {                        \
        prologue;                                           \
        if (!gv_times_files()) return NEXT(name) arguments; \
        int64_t start = gv_ticks();                         \
        int fd = NEXT(name) arguments;                      \
        note_open(start, fd, path);                         \
        return fd;                                          \
    }
#define OPENS(name, name64, parameters, prologue, arguments) \
    OPEN(name, parameters, prologue, arguments) OPEN(name64, parameters, prologue, arguments)
#define READ_MODE                                                                                  \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
    va_end(rest)

OPENS(open, open64, (const char *path, int flags, ...), READ_MODE, (path, flags, mode))
OPENS(openat, openat64, (int directory, const char *path, int flags, ...), READ_MODE, (directory, path, flags, mode))
OPENS(__open_2, __open64_2, (const char *path, int flags), , (path, flags))
OPENS(__openat_2, __openat64_2, (int directory, const char *path, int flags), , (directory, path, flags))
OPENS(creat, creat64, (const char *path, mode_t mode), , (path, mode))

#define OPEN_STREAM(name)                                          \
    WRAPPER(FILE *, name, (const char *path, const char *mode)) {  \
        if (!gv_times_files()) return NEXT(name)(path, mode);      \
        int64_t start = gv_ticks();                                \
        FILE *stream = NEXT(name)(path, mode);                     \
        note_open(start, stream ? stream->_fileno : -1, path);     \
        return stream;                                             \
    }

OPEN_STREAM(fopen)
OPEN_STREAM(fopen64)

WRAPPER(int, close, (int fd)) {
    char name[GV_MAX_FILE_NAME_BYTES];
    if (!gv_times_files() || !gv_name_before_close(fd, name)) return NEXT(close)(fd);
    int64_t start = gv_ticks();
    int result = NEXT(close)(fd);
    gv_note_file_call(GV_ACTIVITY_FILE_CLOSE, start, -1, name);
    return result;
}
