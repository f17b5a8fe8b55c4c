/* Slow file calls of every sort, each on a FIFO whose other end is late, and slow calls that are no file I/O. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#include "marks.h"

#define LATE_US 60000
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))

static char block[1 << 17]; /* more than a FIFO holds */

/* The other end is a shell, which is not traced. */
static const char *fifo(const char *name, const char *script) {
    CHECK(!mkfifo(name, 0600));
    if (!fork()) {
        execle("/bin/sh", "sh", "-c", script, name, NULL, (char *[]){"PATH=/usr/bin:/bin", NULL});
        _exit(1);
    }
    return name;
}

#define LATE_WRITER(name) fifo(name, "exec >\"$0\"; sleep 0.06; echo 12345")
#define LATE_READER(name) fifo(name, "exec <\"$0\"; sleep 0.06; cat >/dev/null")

static void slow_calls(void) {
    int number, fd = open(LATE_WRITER("read"), O_RDONLY);
    errno = EDOM;
    CHECK(read(fd, block, 100) == 6 && errno == EDOM && !close(fd));
    FILE *stream = fopen(LATE_WRITER("fscanf"), "r");
    CHECK(fscanf(stream, "%d", &number) == 1 && number == 12345 && !fclose(stream));
    stream = fopen(LATE_WRITER("fgetwc"), "r");
    CHECK(fgetwc(stream) == L'1' && !fclose(stream));
    fd = open(LATE_READER("writev"), O_WRONLY);
    CHECK(writev(fd, &(struct iovec){block, sizeof block}, 1) == sizeof block && !close(fd));
    stream = fopen(LATE_READER("putc"), "w");
    for (size_t i = 0; i < sizeof block; i++) putc('x', stream);
    CHECK(!fclose(stream));
    fd = open(LATE_READER("small writes"), O_WRONLY);
    for (size_t i = 0; i < sizeof block; i += 16) CHECK(write(fd, block, 16) == 16);
    CHECK(!close(fd));
    CHECK(!close(open(fifo("open?token=secret", "sleep 0.06; : >\"$0\""), O_RDONLY)));
}

static void other_calls(void) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, LATE_US}, sizeof(struct timeval)));
    CHECK(read(ends[0], block, 1) < 0 && errno == EAGAIN);
    CHECK(read(-1, block, 1) < 0 && errno == EBADF && close(-1) < 0 && errno == EBADF);
    CHECK(open((const char *)8, O_RDONLY) < 0 && errno == EFAULT);
    struct stat status;
    umask(0);
    CHECK(!fstat(open("mode", O_CREAT | O_WRONLY, 0642), &status) && (status.st_mode & 0777) == 0642);
}

int main(int argc, char **argv) {
    BEGIN("files");
    if (argc > 1) CHECK(read(open(argv[1], O_RDWR), block, 1) == 1);
    else slow_calls(), other_calls();
    END();
    while (wait(NULL) > 0) continue;
    return 0;
}
