/* The thread that calls into the vendors' libraries. It is not the writer: should a driver hang, the host's trace goes on. */
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/fork.h"
#include "core/futex.h"
#include "core/state.h"
#include "core/thread.h"
#include "device/hooks.h"
#include "device/operations.h"
#include "device/rest.h"
#include "device/rows.h"

#define PERIOD_NS 200000000LL
#define FLUSH_TIMEOUT_NS 2000000000LL
#define EXIT_TIMEOUT_S 10
#define MAX_SOURCES 4
#define RETRY_NS 10000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held during every call of a source */
static const struct gv_device_source *sources[MAX_SOURCES];
static _Atomic bool runtime_seen, running, last_asked;
static _Atomic pid_t owner; /* a forked child has neither the thread nor the use of the GPU */
static _Atomic uint32_t wakes, flushes_asked, flushes_done;
static _Atomic bool can_rest;

/* A child cannot use a GPU that its parent has begun to use, and the vendors' locks may be held in it. */
GV_AFTER_FORK { gv_process.identity.accl &= !owner; }

bool gv_device_wanted(void) { return gv_tracing() && gv_process.identity.accl; }

/* Ends `only`, or all if that is NULL. */
static void stop(const struct gv_device_source *only) {
    struct timespec deadline = {.tv_sec = time(NULL) + EXIT_TIMEOUT_S};
    if (!gv_tracing() || owner != getpid() || pthread_mutex_timedlock(&lock, &deadline)) return;
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        if (!sources[i] || (only && sources[i] != only)) continue;
        gv_device_ending = true;
        if (sources[i]->flush) sources[i]->flush(true);
        gv_device_ending = false;
        sources[i] = NULL;
    }
    pthread_mutex_unlock(&lock);
}

/* Returns whether any source is left. */
static bool poll_sources(bool sample) {
    bool any = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        if (!sources[i]) continue;
        if (sources[i]->flush) sources[i]->flush(false);
        if (sample && sources[i]->sample) sources[i]->sample();
        any = true;
    }
    /* After main calls pthread_exit, the process ends with its last thread, which must not be this one. */
    running = any = any && gv_tracing() && !(gv_process.main_thread_ended && !gv_any_thread_attached());
    pthread_mutex_unlock(&lock);
    return any;
}

/* Returns when to call it again. */
static int64_t follow_windows(void) {
    static bool is_resting, settled = true;
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC), change_ns;
    bool resting = !gv_device_in_window(now_ns, &change_ns);
    if (resting == is_resting && settled) return change_ns;
    is_resting = resting, settled = true;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_SOURCES; i++)
        if (sources[i] && sources[i]->rest) settled &= sources[i]->rest(resting);
    pthread_mutex_unlock(&lock);
    return settled ? change_ns : gv_least(change_ns, now_ns + RETRY_NS);
}

static void wake(void) {
    wakes++;
    gv_futex_wake(&wakes);
}

bool gv_device_can_rest(void) { return can_rest && running; }

void gv_device_rest_except(int64_t from_ns, int64_t to_ns) {
    if (gv_set_device_window(from_ns, to_ns)) wake();
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "gvarp-device");
    gv_prepare_launches();
    int64_t due_ns = gv_clock_ns(CLOCK_MONOTONIC) + PERIOD_NS;
    for (bool goes_on = true; goes_on;) {
        uint32_t seen_wakes = wakes, asked = flushes_asked;
        int64_t change_ns = follow_windows();
        if (asked == flushes_done && gv_clock_ns(CLOCK_MONOTONIC) < due_ns) {
            gv_futex_wait(&wakes, seen_wakes, gv_least(due_ns, change_ns));
            continue;
        }
        if (last_asked) stop(NULL);
        goes_on = poll_sources(asked == flushes_done);
        due_ns = gv_clock_ns(CLOCK_MONOTONIC) + PERIOD_NS;
        flushes_done = asked;
        gv_futex_wake(&flushes_done);
    }
    return unused;
}

void gv_device_flush(bool last) {
    if (!running || owner != getpid()) return;
    if (last) last_asked = true;
    uint32_t ticket = ++flushes_asked, done;
    wake();
    int64_t deadline_ns = gv_clock_ns(CLOCK_MONOTONIC) + FLUSH_TIMEOUT_NS;
    while ((int32_t)((done = flushes_done) - ticket) < 0 && running && gv_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        gv_futex_wait(&flushes_done, done, deadline_ns);
}

static void stop_at_exit(void) {
    GV_PROTECT_CALLER;
    stop(NULL);
}

static int start_thread(void) {
    /* It inherits the mask, and so never takes a signal meant for the program. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) pthread_detach(thread);
    running = !error;
    return error;
}

bool gv_device_start(const struct gv_device_source *source) {
    GV_PROTECT_CALLER;
    runtime_seen = true;
    if (!gv_device_wanted() || (owner && owner != getpid())) return false;
    pthread_mutex_lock(&lock);
    owner = getpid();
    size_t free = 0;
    while (free < MAX_SOURCES - 1 && sources[free]) free++;
    sources[free] = source;
    can_rest |= source->rest != NULL;
    int error = running ? 0 : start_thread();
    pthread_mutex_unlock(&lock);
    if (error) gv_warn("cannot start the thread that collects GPU records: %s. They are written late; check ulimit -u.", strerror(error));
    atexit(stop_at_exit);
    return true;
}

void gv_device_stop(const struct gv_device_source *source) {
    GV_PROTECT_CALLER;
    stop(source);
    if (owner == getpid()) gv_forget_unfinished_operations();
}

void gv_device_unavailable(const char *why) {
    runtime_seen = true;
    gv_warn("--accl: %s", why);
}

static int is_runtime(struct dl_phdr_info *file, size_t size, void *unused) {
    (void)size, (void)unused;
    return strstr(file->dlpi_name, "libcuda.so") || strstr(file->dlpi_name, "libamdhip");
}

void gv_device_check(bool at_exit) {
    static const char *const device_files[] = {"/dev/nvidiactl", "/dev/kfd", "/dev/dxg"};
    if (!gv_process.identity.accl || runtime_seen) return;
    const char *injected = getenv(GV_ENV_CUDA_INJECTION);
    if (injected && !strstr(injected, "libgvarp"))
        return gv_warn("--accl: " GV_ENV_CUDA_INJECTION " names another tool, so CUDA is not traced. Unset it, or run one tool at a time.");
    for (size_t i = 0; i < GV_LENGTH(device_files); i++)
        if (!access(device_files[i], F_OK)) return;
    if (!at_exit && dl_iterate_phdr(is_runtime, NULL)) return;
    gv_warn("--accl: this machine has no GPU, so only the host is recorded. In a container, pass the GPU in (--nv, --rocm, --gpus).");
}
