#include "python/stacks.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/fork.h"
#include "core/thread.h"
#include "python/hooks.h"
#include "python/origins.h"

#define MAX_STUCK_FRAMES 64
#define MAX_WATCHED_THREADS 64

/* For the writer: each thread's state in the interpreter, and the end of its buffer at the last status. */
static struct watched {
    const char *_Atomic state;
    uint64_t head;
} watched[MAX_WATCHED_THREADS], main_watched;
static const struct gv_thread *_Atomic main_thread;

static __thread struct {
    bool known, is_main, runs_backward;
} self __attribute__((tls_model("initial-exec")));

/* The thread that forked is the child's main thread, and its only one. */
GV_AFTER_FORK {
    memset(watched, 0, sizeof watched);
    memset(&main_watched, 0, sizeof main_watched);
    main_thread = NULL;
    self.known = false;
}

static GV_COLD void identify_thread(void) {
    GV_PROTECT_CALLER;
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    self.known = true;
    self.is_main = syscall(SYS_gettid) == getpid();
    self.runs_backward = !strncmp(name, "pt_autograd", strlen("pt_autograd"));
}

static void show_to_writer(const char *state) {
    if (GV_UNLIKELY(!self.known)) identify_thread();
    if (gv_self && gv_self->index < MAX_WATCHED_THREADS) GV_STORE(watched[gv_self->index].state, state, relaxed);
    if (!self.is_main) return;
    GV_STORE(main_watched.state, state, relaxed);
    GV_STORE(main_thread, gv_self, relaxed);
}

void py_note_thread(void) { show_to_writer(py_own_state()); }

static void append_frame(struct gv_text *text, bool first, const struct py_walk *walk, const struct py_frame *frame) {
    struct py_place place = py_place_of(walk, frame);
    gv_text_printf(text, first ? ",\"python_stack\":[[" : ",[");
    gv_text_string(text, place.function);
    gv_text_printf(text, ",");
    gv_text_string(text, place.file);
    gv_text_printf(text, ",%d]", place.line);
}

/* The user's innermost frames. Before them comes the innermost frame of a library, since all calls of a trainer have
 * the same line of the user's. With neither, it is the innermost frame. */
static int choose_frames(struct py_walk *walk, struct py_frame frames[GV_MAX_DEPTH + 1]) {
    struct py_frame innermost;
    int count = 0, own = 0;
    bool any = false;
    while (own < gv_process.stack_depth && py_next_frame(walk, &frames[count])) {
        unsigned origin = py_origin_of(walk, &frames[count]);
        if (!any) innermost = frames[count], any = true;
        own += origin & PY_OWN;
        count += origin & PY_OWN || (origin & PY_LIBRARY && !count);
    }
    if (!count && any) frames[count++] = innermost;
    return count;
}

static GV_COLD uint32_t define_site(const struct gv_function *function, uint32_t native, const struct py_walk *walk,
                                    const struct py_frame *frames, int count) {
    GV_PROTECT_CALLER;
    struct gv_text stack = {0};
    for (int i = 0; i < count; i++) append_frame(&stack, !i, walk, &frames[i]);
    gv_text_printf(&stack, "]");
    uint32_t node = stack.failed ? native : gv_refined_node(native, function->kind, stack.data);
    gv_text_free(&stack);
    return node;
}

uint32_t gv_python_node(struct gv_site_cache *cache, const struct gv_function *function, uint32_t native) {
    /* A kernel's name tells launches apart, and a launch-bound step has no time to spare. */
    if (function->kind == GV_KIND_LAUNCH && strncmp(function->name, "nccl", strlen("nccl"))) return native;
    const char *state = py_own_state();
    show_to_writer(state);
    struct py_walk walk = py_walk_from(state, true);
    /* PyTorch runs a GPU's backward pass on a thread of its own, while the one that called `backward` waits. */
    if (!walk.next && self.runs_backward && py.Py_IsInitialized()) walk = py_walk_from(main_watched.state, false);
    struct py_frame frames[GV_MAX_DEPTH + 1];
    int count = choose_frames(&walk, frames);
    if (!count) return native;
    uint64_t key = native;
    for (int i = 0; i < count; i++) key = gv_hash(key + ((uint64_t)frames[i].unit << 32), frames[i].code);
    struct gv_site *site = &cache->by_stack[key >> (64 - GV_SITE_CACHE_BITS)];
    if (GV_UNLIKELY(site->key != key)) *site = (struct gv_site){key, define_site(function, native, &walk, frames, count), 0};
    return site->node;
}

struct gv_thread *py_recording_thread(void) { return gv_tracing() && gv_self && !gv_self->inside ? gv_self : NULL; }

uint32_t py_activity_node(struct gv_thread *thread, const struct gv_function *function) {
    thread->inside = true; /* a signal handler's call must not wait for a lock that this thread holds */
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t node = gv_node_at(&thread->sites, function, thread->region, NULL);
    atomic_signal_fence(memory_order_seq_cst);
    thread->inside = false;
    return node;
}

/* Whether `thread` has finished no call since this was last asked about `entry`. */
static bool stands_still(struct watched *entry, const struct gv_thread *thread) {
    uint64_t before = entry->head;
    entry->head = thread ? GV_LOAD(thread->ring.head, relaxed) : 0;
    return entry->head == before;
}

void gv_python_describe_if_stuck(struct gv_text *text, const struct gv_thread *thread) {
    if (!gv_python_found || !py.Py_IsInitialized() || (thread && thread->index >= MAX_WATCHED_THREADS)) return;
    struct watched *entry = thread ? &watched[thread->index] : &main_watched;
    if (!stands_still(entry, thread ? thread : main_thread)) return;
    struct py_walk walk = py_walk_from(entry->state, false);
    struct py_frame frame;
    int count = 0;
    while (count < MAX_STUCK_FRAMES && py_next_frame(&walk, &frame)) append_frame(text, !count++, &walk, &frame);
    if (count) gv_text_printf(text, "]");
}
