/* Finds where on the stack each return address lies. libgcc tells that exactly, but takes microseconds. */
#include "core/paths.h"

#include <dlfcn.h>
#include <unwind.h>

/* Paths that never come again, as under a frame of changing size, must not pay that on every call. */
#define FREE_LESSONS 4096
#define LATER_LESSONS_EVERY 64
#define FRAME_POINTER 6 /* rbp, as DWARF numbers it */
#define CALLEE_SAVED 6

static struct {
    _Unwind_Reason_Code (*walk)(_Unwind_Trace_Fn, void *);
    _Unwind_Ptr (*address)(struct _Unwind_Context *);
    _Unwind_Word (*stack_pointer)(struct _Unwind_Context *);
    _Unwind_Word (*get_register)(struct _Unwind_Context *, int);
} libgcc;
static _Atomic bool loaded;

static void load(void) {
#ifdef __x86_64__ /* elsewhere a return address has no fixed place in its frame */
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library && (libgcc.walk = dlsym(library, "_Unwind_Backtrace")) &&
        (libgcc.address = dlsym(library, "_Unwind_GetIP")) && (libgcc.stack_pointer = dlsym(library, "_Unwind_GetCFA")) &&
        (libgcc.get_register = dlsym(library, "_Unwind_GetGR")))
        GV_STORE(loaded, true, release);
    else
        dlerror(); /* not the program's error */
#endif
}

void gv_load_path_finder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

struct lesson {
    void *const *frames; /* the call's return address, and those beyond it */
    int count, seen;
    void *const *below;           /* the slot of the previous frame's return address */
    struct gv_mark frame_pointer; /* the previous frame's, and where a callee saved it */
    struct gv_path path;
};

/* A function that changes the register pushes it first, right under its return address. */
__attribute__((no_sanitize("address", "thread"))) static void *const *saved_under(void *const *slot, void *value) {
    for (int i = 1; i <= CALLEE_SAVED; i++)
        if (slot[-i] == value) return slot - i;
    return NULL;
}

__attribute__((no_sanitize("address", "thread"))) static _Unwind_Reason_Code visit(struct _Unwind_Context *context,
                                                                                   void *argument) {
    struct lesson *lesson = argument;
    struct gv_path *path = &lesson->path;
    struct gv_mark *previous = &lesson->frame_pointer;
    void *address = (void *)libgcc.address(context), *const *slot = (void **)libgcc.stack_pointer(context) - 1;
    if (lesson->seen || address == lesson->frames[0]) {
        if (address != lesson->frames[lesson->seen] || *slot != address || path->count + 2 > GV_PATH_MARKS)
            return _URC_END_OF_STACK;
        /* A frame with a frame pointer may change its size, and then leave an old return address in the old place. */
        if (lesson->seen && (void *const *)previous->value > lesson->below && (void *const *)previous->value < slot) {
            if (!previous->slot) return _URC_END_OF_STACK;
            path->marks[path->count++] = *previous;
        }
        path->marks[path->count++] = (struct gv_mark){slot, address};
        if (++lesson->seen == lesson->count) return _URC_END_OF_STACK;
    }
    void *value = (void *)libgcc.get_register(context, FRAME_POINTER);
    if (value != previous->value) *previous = (struct gv_mark){saved_under(slot, value), value};
    lesson->below = slot;
    return _URC_NO_REASON;
}

void gv_learn_path(struct gv_paths *paths, uint64_t key, uint32_t node, void *const *frames, int count,
                   void *return_address) {
    uint32_t miss = paths->misses++;
    if (!GV_LOAD(loaded, acquire) || (miss >= FREE_LESSONS && miss % LATER_LESSONS_EVERY)) return;
    for (; count && *frames != return_address; count--) frames++;
    if (!count) return;
    GV_PROTECT_CALLER;
    struct lesson lesson = {.frames = frames, .count = count, .path = {.key = key, .node = node}};
    libgcc.walk(visit, &lesson);
    if (lesson.seen != count) return;
    struct gv_path *set = paths->sets[key >> (64 - GV_PATH_SET_BITS)];
    uint32_t way = 0;
    while (way < GV_PATH_WAYS && set[way].node) way++;
    set[way < GV_PATH_WAYS ? way : gv_hash(key, miss) >> 32 & (GV_PATH_WAYS - 1)] = lesson.path;
}
