/* usage: descriptors REFUSED. The main thread uses low descriptors as a shell does, while other threads come, record and go.
 * REFUSED is how many of close_range and unshare fail, as on an old kernel or in a container. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../tracer/programs/marks.h"

#define LIMIT 256

static atomic_int recorded;

static void refuse(unsigned call) {
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) exit(77);
}

static void *record(void *unused) {
    for (int i = 0; i < 3; i++) BEGIN("step"), usleep(1000), END();
    return unused;
}

static void *start_threads(void *unused) {
    for (pthread_t thread; recorded < 100; recorded++) pthread_create(&thread, NULL, record, NULL), pthread_join(thread, NULL);
    return unused;
}

static int count_open(void) {
    int count = 0;
    for (int fd = 0; fd < LIMIT; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(int argc, char **argv) {
    if (atoi(argv[1]) > 0) refuse(436);
    if (atoi(argv[1]) > 1) refuse(SYS_unshare);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, 2 * LIMIT});
    int ends[2], source = open("/dev/null", O_WRONLY), failed = pipe(ends), lowest = dup(source);
    close(lowest);
    int before = count_open();
    pthread_t starter;
    pthread_create(&starter, NULL, start_threads, NULL);
    while (recorded < 100) {
        if (recorded > 50) BEGIN("main"), END();
        failed += dup2(source, lowest) < 0 || write(lowest, "x", 1) != 1 || close(lowest);
        int next = dup(source);
        failed += next != lowest;
        close(next);
    }
    int more = count_open() - before;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    close(ends[1]);
    printf("%d failed, %d more open, limit %ld, %d pipe closed\n", failed, more, (long)limit.rlim_cur,
           poll(&(struct pollfd){ends[0], POLLIN}, 1, 5000));
    pthread_exit(NULL); /* the last thread to end flushes that line, and it may be the tracer's */
}
