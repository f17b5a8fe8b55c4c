/* The list of the recording threads' states and buffers. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/activities.h"
#include "core/fork.h"
#include "core/thread.h"

/* The first threads are those that call MPI in tight loops. 16 MiB holds several time slices of that. */
#define LARGE_RINGS 4
#define LARGE_RING_BYTES (16 << 20)
#define SMALL_RING_BYTES (2 << 20)

__thread struct gv_thread *gv_self __attribute__((tls_model("initial-exec")));
__thread bool gv_thread_barred __attribute__((tls_model("initial-exec")));

static struct gv_thread *_Atomic threads[GV_MAX_THREADS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static uint32_t next_number;
static __thread int32_t own_tid __attribute__((tls_model("initial-exec")));

struct gv_thread *gv_thread_at(size_t index) { return index < GV_MAX_THREADS ? threads[index] : NULL; }

bool gv_any_thread_attached(void) {
    struct gv_thread *thread;
    for (size_t i = 0; (thread = gv_thread_at(i)); i++)
        if (thread->attached) return true;
    return false;
}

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

struct gv_thread *gv_claim_thread(void) {
    pthread_mutex_lock(&lock);
    size_t index = 0;
    while (gv_thread_at(index) && !reusable(threads[index])) index++;
    struct gv_thread *thread = index == GV_MAX_THREADS ? NULL : threads[index] ? threads[index] : create(index);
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

struct gv_actor gv_this_actor(void) {
    if (!own_tid) own_tid = syscall(SYS_gettid);
    return (struct gv_actor){gv_self ? (int32_t)gv_self->number : -1, own_tid};
}

GV_AFTER_FORK { next_number = own_tid = 0; }
