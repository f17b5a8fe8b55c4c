/* Gives each recording thread its state and buffer. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/activities.h"
#include "core/fork.h"
#include "core/papi.h"
#include "core/thread.h"
#include "core/writer.h"

#define MAX_THREADS 1024 /* at one time */
/* The first threads are those that call MPI in tight loops. 16 MiB holds several time slices of that. */
#define LARGE_RINGS 4
#define LARGE_RING_BYTES (16 << 20)
#define SMALL_RING_BYTES (2 << 20)

__thread struct gv_thread *gv_self __attribute__((tls_model("initial-exec")));
/* Set while a thread attaches, and for good if it could not. */
static __thread bool barred __attribute__((tls_model("initial-exec")));

static struct gv_thread *_Atomic threads[MAX_THREADS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static pthread_key_t end_of_thread;
static uint32_t next_number;
static __thread int32_t own_tid __attribute__((tls_model("initial-exec")));

struct gv_thread *gv_thread_at(size_t index) { return index < MAX_THREADS ? threads[index] : NULL; }

bool gv_any_thread_attached(void) {
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++)
        if (thread->attached) return true;
    return false;
}

bool gv_thread_barred(void) { return barred; }

static void *allocate(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static struct gv_thread *create(size_t index) {
    size_t bytes = index < LARGE_RINGS ? LARGE_RING_BYTES : SMALL_RING_BYTES;
    struct gv_thread *thread = allocate(sizeof *thread);
    if (!thread) return NULL;
    if (!(thread->ring.slots = allocate(bytes))) {
        munmap(thread, sizeof *thread);
        return NULL;
    }
#ifdef MADV_WIPEONFORK
    madvise(thread->ring.slots, bytes, MADV_WIPEONFORK); /* or each fork makes the thread copy every page again */
#endif
    thread->ring.capacity = bytes / sizeof(struct gv_slot);
    thread->index = index;
    threads[index] = thread;
    return thread;
}

/* A new thread carries on in an ended one's buffer, behind what is still unwritten there. */
static bool reusable(const struct gv_thread *thread) {
    return !thread->attached && thread->ring.head - thread->ring.tail < thread->ring.capacity / 2;
}

static struct gv_thread *claim(void) {
    pthread_mutex_lock(&lock);
    size_t index = 0;
    while (gv_thread_at(index) && !reusable(threads[index])) index++;
    struct gv_thread *thread = index == MAX_THREADS ? NULL : threads[index] ? threads[index] : create(index);
    if (thread) {
        memset(thread, 0, offsetof(struct gv_thread, ring));
        thread->number = next_number++;
        thread->tid = syscall(SYS_gettid);
        thread->open_file = 0;
        thread->attached = true;
    }
    pthread_mutex_unlock(&lock);
    return thread;
}

static void detach(void *state) {
    GV_PROTECT_CALLER;
    struct gv_thread *thread = state;
    barred = true;
    gv_self = NULL;
    if (gv_tracing()) gv_settle(thread);
    gv_sampling_stop(thread);
    GV_STORE(thread->ring.pending.enter, 0, release);
    thread->attached = false;
    if (gv_process.main_thread_ended) gv_writer_wake();
    barred = false;
}

struct gv_actor gv_this_actor(void) {
    if (!own_tid) own_tid = syscall(SYS_gettid);
    return (struct gv_actor){gv_self ? (int32_t)gv_self->number : -1, own_tid};
}

/* The buffers stay, empty, for the child's own threads. */
GV_AFTER_FORK {
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++) {
        thread->counters.papi_set = GV_PAPI_NONE; /* closing that would stop the parent's */
        gv_sampling_stop(thread);
        thread->ring = (struct gv_ring){.slots = thread->ring.slots, .capacity = thread->ring.capacity};
        thread->attached = thread->open_file = 0;
    }
    pthread_setspecific(end_of_thread, gv_self = NULL);
    next_number = own_tid = 0;
}

bool gv_threads_start(void) { return !pthread_key_create(&end_of_thread, detach); }

struct gv_thread *gv_attach_thread(void) {
    if (barred) return NULL;
    GV_PROTECT_CALLER;
    barred = true;
    if (!gv_start_recording()) return NULL;
    struct gv_thread *thread = claim();
    if (!thread)
        gv_warn("a thread is not recorded: memory ran out, or over %d threads make traced calls at one time.", MAX_THREADS);
    if (!gv_writer_start() || !thread) return NULL;
    pthread_setspecific(end_of_thread, thread);
    thread->cursor = GV_LOAD(thread->ring.head, relaxed);
    uint64_t wake_slots = gv_wake_slots(&thread->ring);
    thread->next_wake = GV_LOAD(thread->ring.tail, relaxed) + wake_slots;
    gv_put(thread, (struct gv_slot){.type = GV_SLOT_THREAD, .small = thread->number});
    GV_STORE(thread->ring.pending.thread, thread->number, release);
    thread->errno_address = &errno;
    gv_find_stack(thread);
    gv_sampling_start(thread);
    barred = false;
    return gv_self = thread;
}
