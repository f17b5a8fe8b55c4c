#include "core/alone.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/papi.h"
#include "core/paths.h"
#include "core/record.h"
#include "core/scheduler.h"
#include "core/state.h"
#include "core/unwind.h"

#define OWN_DESCRIPTORS 32 /* one for the scheduler, one for each counter, and what PAPI opens */
#define HIGHEST_START 2500 /* a longer table would slow the program's forks */

static const char *wanted_events;
static struct gv_text missing;
static _Atomic bool prepared;
static _Atomic pid_t owner;
static struct gv_descriptor schedstat;
static struct gv_counter_set counters;

/* The directory has a link for each thread, and two more. */
static bool is_alone(void) {
    struct stat status;
    return !stat("/proc/self/task", &status) && status.st_nlink <= 3;
}

static void choose_counters(bool alone) {
    static bool chosen; /* a forked child keeps its parent's choice */
    if (gv_process.identity.pmu && !chosen) gv_choose_counters(wanted_events, alone, &missing);
    chosen = true;
}

static void open_descriptors(void) {
    choose_counters(true);
    if (gv_counter_count) gv_counters_open(&counters, true);
    gv_open_schedstat(&schedstat);
    owner = syscall(SYS_gettid);
}

/* PAPI opens its own files, so the only way to choose their numbers is to hold all lower ones meanwhile. */
static void open_high_up(void) {
    static int held[HIGHEST_START + 1];
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    struct rlimit raised = {limit.rlim_cur + OWN_DESCRIPTORS, limit.rlim_max};
    bool beyond = limit.rlim_cur <= HIGHEST_START && !setrlimit(RLIMIT_NOFILE, &raised);
    long first = beyond ? (long)limit.rlim_cur : gv_least((limit.rlim_cur & INT32_MAX) - OWN_DESCRIPTORS, HIGHEST_START);
    int count = 0, fd = syscall(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC);
    for (; fd >= 0 && fd < first; fd = syscall(SYS_fcntl, held[0], F_DUPFD_CLOEXEC, 0)) held[count++] = fd;
    if (fd >= 0) syscall(SYS_close, fd);
    if (fd >= 0 && first > OWN_DESCRIPTORS) open_descriptors();
    while (count) syscall(SYS_close, held[--count]);
    if (beyond) setrlimit(RLIMIT_NOFILE, &limit);
}

static void prepare(bool alone) {
    GV_PROTECT_CALLER;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (alone) {
        gv_load_unwinder();
        gv_load_path_finder();
        open_high_up();
    }
    choose_counters(false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void gv_prepare_while_alone(void) {
    if (!prepared && !atomic_exchange(&prepared, true)) prepare(is_alone());
}

static void forget_in_child(void) {
    GV_PROTECT_CALLER;
    counters.papi_set = GV_PAPI_NONE; /* closing that would stop the parent's */
    gv_counters_close(&counters);
    gv_descriptor_close(&schedstat);
    prepared = owner = 0;
}

void gv_watch_first_thread(const char *events) {
    wanted_events = events;
    pthread_atfork(NULL, NULL, forget_in_child);
    /* A library has started threads as it was loaded. They cannot count on any number while others are being loaded. */
    if (is_alone()) return;
    prepared = true;
    prepare(true);
}

const char *gv_missing_counters(void) { return missing.length ? missing.data : NULL; }

void gv_claim_descriptors(struct gv_descriptor *own_schedstat, struct gv_counter_set *own_counters) {
    if (owner != syscall(SYS_gettid)) return;
    *own_schedstat = schedstat, *own_counters = counters;
    schedstat.open = counters.open = owner = 0;
}

__attribute__((no_sanitize("thread"))) GV_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                                                    void *(*run)(void *), void *argument) {
    static __typeof__(pthread_create) *next;
    if (!next) next = dlsym(RTLD_NEXT, "pthread_create");
    if (gv_state == GV_READY) gv_prepare_while_alone();
    return next(thread, attributes, run, argument);
}
