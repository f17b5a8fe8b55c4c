/* Times waits for the GIL. The interpreter waits on a condition variable only when another thread holds it, so taking
 * a free GIL costs nothing more than before. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "core/activities.h"
#include "core/clock.h"
#include "python/api.h"
#include "python/loop.h"
#include "python/pauses.h"
#include "python/redirect.h"
#include "python/stacks.h"

#define MIN_WAIT_NS 50000 /* about what it takes to wake a thread */
#define MAX_UNNAMED 256

/* The part of CPython's GIL that is the same from 3.10 to 3.14. */
struct gil {
    const char *holder; /* a thread's state */
    int locked;
    unsigned long switches;
    pthread_cond_t released;
    pthread_mutex_t mutex;
};

static size_t runtime_bytes;
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);

/* A name can be read only with the GIL. That guards these too: a wait is added when its thread is about to take it. */
static struct wait {
    struct gv_actor actor;
    int64_t start, end;
    unsigned long holder; /* threading's ident */
    uint32_t node;
} unnamed[MAX_UNNAMED];
static size_t unnamed_count;

static void record(const struct wait *wait, enum gv_activity kind, const char *label) {
    gv_record_activity_of(wait->actor, kind, wait->start, wait->end, label, 0, wait->node);
}

static void end_wait(int64_t start, unsigned long holder) {
    static const struct gv_function function = {"gil", GV_KIND_WAIT, NULL};
    int64_t end = gv_ticks();
    struct gv_thread *thread = end - start >= gv_ticks_in(MIN_WAIT_NS) ? py_recording_thread() : NULL;
    if (!thread) return;
    GV_PROTECT_CALLER;
    struct wait wait = {gv_this_actor(), start, end, holder, py_activity_node(thread, &function)};
    py_paused(end - start);
    const struct py_collection *collection = &py_last_collection;
    if (2 * (collection->end - gv_most(collection->start, start)) > end - start) {
        record(&wait, GV_ACTIVITY_GC, collection->label);
    } else if (unnamed_count == MAX_UNNAMED) {
        record(&wait, GV_ACTIVITY_GIL, NULL);
    } else {
        unnamed[unnamed_count++] = wait;
        py_ask_main_thread();
    }
}

/* The caller holds the mutex, so the holder cannot let go and end meanwhile. It calls again until the GIL is free. */
static int timed_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline) {
    static __thread int64_t start __attribute__((tls_model("initial-exec")));
    const struct gil *gil = (void *)((char *)condition - offsetof(struct gil, released));
    bool is_gil = (uintptr_t)gil - (uintptr_t)py.runtime < runtime_bytes && mutex == &gil->mutex;
    if (!is_gil || !gil->holder) return real_wait(condition, mutex, deadline);
    if (!start) start = gv_ticks();
    unsigned long holder = *(const unsigned long *)(gil->holder + py.layout->state_ident);
    int result = real_wait(condition, mutex, deadline);
    if (gil->locked) return result;
    end_wait(start, holder);
    start = 0;
    return result;
}

void py_watch_gil(void) {
    static const struct gv_redirection redirection = {"pthread_cond_timedwait", timed_wait, (void **)&real_wait};
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    if (dladdr1(py.runtime, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol) runtime_bytes = symbol->st_size;
    if (!runtime_bytes || !gv_redirect(py.Py_IsInitialized, NULL, &redirection, 1))
        gv_warn("waits for Python's GIL are not recorded: this build of the interpreter does not wait as CPython's usual ones do.");
}

/* A new reference to what threading calls that thread, or NULL. */
static py_object *name_of(unsigned long ident) {
    py_object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "threading");
    py_object *globals = module ? py.PyModule_GetDict(module) : NULL;
    py_object *threads = globals ? py.PyDict_GetItemString(globals, "_active") : NULL;
    py_object *key = threads ? py.PyLong_FromUnsignedLong(ident) : NULL;
    py_object *thread = key ? py.PyDict_GetItem(threads, key) : NULL;
    py.Py_DecRef(key);
    return thread ? py.PyObject_GetAttrString(thread, "_name") : NULL; /* `name` is a property, which runs Python code */
}

void py_name_gil_holders(void) {
    while (unnamed_count) {
        struct wait wait = unnamed[0];
        memmove(unnamed, unnamed + 1, --unnamed_count * sizeof wait);
        py_object *name = name_of(wait.holder);
        record(&wait, GV_ACTIVITY_GIL, name ? py.PyUnicode_AsUTF8(name) : NULL);
        py.Py_DecRef(name);
        py.PyErr_Clear();
    }
}
