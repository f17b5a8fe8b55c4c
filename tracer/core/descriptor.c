#include "core/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older headers lack these. They are the same on every architecture. */
#define CALL_CLOSE_RANGE 436
#define RANGE_UNSHARE 2
#define FIRST_HIGH_FD 700 /* leaves room for all of ours under the usual limit of 1,024 */

/* A thread of gv_run_aside, and the one that waits for it. */
struct aside {
    void (*work)(void *), (*errand)(void *); /* no errand means that the work is done */
    void *argument, *errand_argument;
    sem_t asked, answered;
};

_Atomic bool gv_table_refused;
static void (*introduce_thread)(void);
static __thread struct aside *own_aside __attribute__((tls_model("initial-exec")));
static __thread uint32_t own_table __attribute__((tls_model("initial-exec")));

/* Defined where the program has that sanitizer. */
void __tsan_init(void) __attribute__((weak)), __sanitizer_set_report_path(const char *) __attribute__((weak));

void gv_respect_program_table(void (*introduce)(void)) { introduce_thread = introduce; }

/* Before Linux 5.9, a thread can only copy the table, and then close the copies. */
static bool unshare_and_close_from(int first) {
    if (syscall(SYS_unshare, CLONE_FILES)) return false;
    syscall(SYS_close, STDIN_FILENO); /* the table may be full */
    DIR *listing = opendir("/proc/thread-self/fd");
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        int fd = atoi(entry->d_name);
        if (fd >= first && fd != dirfd(listing)) syscall(SYS_close, fd);
    }
    if (listing) closedir(listing);
    else for (long fd = first, end = gv_least(sysconf(_SC_OPEN_MAX), 1 << 20); fd < end; fd++) syscall(SYS_close, fd);
    return true;
}

static void take_own_table(void) {
    static _Atomic uint32_t tables;
    /* A copy of a pipe's end would keep it open after the program has closed it. But a sanitizer must be able to report. */
    int first = __sanitizer_set_report_path ? STDERR_FILENO + 1 : 0;
    if (syscall(CALL_CLOSE_RANGE, first, ~0U, RANGE_UNSHARE) && !unshare_and_close_from(first)) {
        gv_table_refused = true;
        return;
    }
    own_table = ++tables;
    /* A library's message to standard error must not land in a trace. ThreadSanitizer takes equal numbers for one file,
     * so under it each table begins at a number of its own. */
    int reserved = __tsan_init ? 256 + 64 * (own_table % 10) : STDERR_FILENO + 1;
    long filler = syscall(SYS_openat, AT_FDCWD, "/", O_PATH);
    for (long fd = filler; fd >= 0 && fd < reserved - 1;) fd = syscall(SYS_dup, filler);
}

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore)) continue;
}

static void *run_aside(void *state) {
    struct aside *aside = own_aside = state;
    introduce_thread();
    take_own_table();
    aside->work(aside->argument);
    aside->errand = NULL;
    sem_post(&aside->asked);
    return NULL;
}

void gv_run_aside(void (*work)(void *), void *argument) {
    if (own_aside || !introduce_thread) return work(argument);
    GV_PROTECT_CALLER;
    struct aside aside = {.work = work, .argument = argument};
    sem_init(&aside.asked, 0, 0);
    sem_init(&aside.answered, 0, 0);
    /* It inherits the mask, and so never takes a signal meant for the program. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_aside, &aside);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* Without threads nothing is recorded, and the work that is left says so. */
    if (error) return work(argument);
    for (wait_for(&aside.asked); aside.errand; wait_for(&aside.asked)) {
        aside.errand(aside.errand_argument);
        sem_post(&aside.answered);
    }
    pthread_join(thread, NULL);
}

bool gv_runs_aside(void) { return own_aside; }

void gv_run_in_program_table(void (*work)(void *), void *argument) {
    if (!own_table) return work(argument);
    own_aside->errand = work;
    own_aside->errand_argument = argument;
    sem_post(&own_aside->asked);
    wait_for(&own_aside->answered);
}

/* The next best thing to a table of one's own. */
static int move_up(int fd) {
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
    return (struct gv_descriptor){true, own_aside && !own_table ? move_up(fd) : fd, own_table, status.st_dev, status.st_ino};
}

bool gv_descriptor_intact(const struct gv_descriptor *descriptor, struct stat *status) {
    return descriptor->open && descriptor->table == own_table && !fstat(descriptor->fd, status) &&
           status->st_dev == descriptor->device && status->st_ino == descriptor->inode;
}

void gv_descriptor_close(struct gv_descriptor *descriptor) {
    struct stat status;
    if (gv_descriptor_intact(descriptor, &status)) close(descriptor->fd);
    descriptor->open = false;
}

struct reading {
    const char *path;
    char *buffer;
    size_t size;
};

static void read_file(void *state) {
    struct reading *reading = state;
    int fd = open(reading->path, O_RDONLY | O_CLOEXEC);
    reading->size = fd < 0 ? 0 : gv_most(read(fd, reading->buffer, reading->size), 0);
    if (fd >= 0) close(fd);
}

size_t gv_read_file(const char *path, char *buffer, size_t size) {
    struct reading reading = {path, buffer, size - 1};
    gv_run_aside(read_file, &reading);
    buffer[reading.size] = 0;
    return reading.size;
}
