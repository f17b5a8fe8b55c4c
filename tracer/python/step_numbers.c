/* Reads the integer variables that are named like a loop's counter, in the main thread's frames and in __main__. Only
 * those that keep rising are recorded, with their first and last reading. The analysis holds them against the steps.
 * Rank 0 does this, and only under a launcher that may start the job again. */
#include "python/step_numbers.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/clock.h"
#include "core/fork.h"
#include "core/state.h"
#include "python/frames.h"
#include "python/hooks.h"
#include "python/origins.h"

#define MAX_VARIABLES 32
#define MAX_GLOBALS 1000
#define YOUNG_RISES 20
#define SHORTEST_PAUSE_NS 50000000
#define REFERENCE_TAG 3 /* 3.14 keeps flags in a reference's lowest bits; both mean that it is a number, and no object */
#define AT(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

static struct variable {
    uint64_t scope; /* the frame's code, or 0 for a global */
    char name[32];
    int64_t first_ns, first, last_ns, last; /* the first and the last time that it was seen to have risen */
    int64_t seen_ns;
    int rises;
    bool fell; /* it counts an inner loop */
} variables[MAX_VARIABLES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static _Atomic bool asked, settled;
static const void *integer_type;

GV_AFTER_FORK {
    memset(variables, 0, sizeof variables);
    asked = settled = false;
}

static bool may_count_steps(const char *name) {
    static const char *const names[] = {"i", "it", "itr", "idx", "k", "n", "t", "epoch", "batch_idx", "update", "num_updates"};
    for (size_t i = 0; i < GV_LENGTH(names); i++)
        if (!strcmp(name, names[i])) return true;
    return strcasestr(name, "step") || strcasestr(name, "iter");
}

/* A new variable takes the place of the one that has been out of sight the longest. */
static struct variable *place_of(uint64_t scope, const char *name) {
    struct variable *oldest = variables;
    for (struct variable *known = variables; known < variables + MAX_VARIABLES; known++) {
        if (known->scope == scope && !strcmp(known->name, name)) return known;
        if (known->seen_ns < oldest->seen_ns) oldest = known;
    }
    *oldest = (struct variable){.scope = scope};
    strcpy(oldest->name, name);
    return oldest;
}

static void read_variable(uint64_t scope, py_object *key, py_object *value, int64_t now_ns) {
    if (!key || !value || AT(void *, value, PY_OBJECT_TYPE) != integer_type) return;
    const char *name = py.PyUnicode_AsUTF8(key);
    long number = name && strlen(name) < sizeof variables->name && may_count_steps(name) ? py.PyLong_AsLong(value) : -1;
    py.PyErr_Clear();
    if (number < 0 || number > INT32_MAX) return;
    pthread_mutex_lock(&lock);
    struct variable *variable = place_of(scope, name);
    /* The first reading is one from inside the loop: before that, a counter may yet be set from a checkpoint. */
    if (variable->seen_ns && number > variable->last) {
        if (!variable->rises++) variable->first_ns = now_ns, variable->first = number;
        variable->last_ns = now_ns;
    }
    variable->fell |= variable->rises && number < variable->last;
    variable->seen_ns = now_ns, variable->last = number;
    if (variable->rises >= YOUNG_RISES && !variable->fell) settled = true;
    pthread_mutex_unlock(&lock);
}

/* Python's own f_locals would copy them all, and so keep the program's tensors alive. */
static void read_locals(int64_t now_ns) {
    struct py_walk walk = py_walk_from(py_own_state(), true);
    struct py_frame frame;
    for (const char *raw = walk.next; py_next_frame(&walk, &frame); raw = walk.next) {
        /* The walk passes over frames that only mark where C called Python. */
        while (AT(char *, raw, py.layout->frame_back) != walk.next) raw = AT(char *, raw, py.layout->frame_back);
        if (py_origin_of(&walk, &frame) & PY_PLUMBING) continue;
        py_object *code = (py_object *)(AT(uintptr_t, raw, py.layout->frame_code) & ~(uintptr_t)REFERENCE_TAG);
        py_object *names = py.PyObject_GetAttrString(code, "co_varnames");
        for (ssize_t i = 0; names && i < py.PyTuple_Size(names); i++) {
            uintptr_t reference = AT(uintptr_t, raw, py.layout->frame_locals + i * sizeof reference);
            if ((reference & REFERENCE_TAG) == REFERENCE_TAG) continue;
            read_variable(frame.code, py.PyTuple_GetItem(names, i), (py_object *)(reference & ~(uintptr_t)REFERENCE_TAG), now_ns);
        }
        py.Py_DecRef(names);
    }
}

static void read_globals(int64_t now_ns) {
    py_object *main = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "__main__"), *key, *value;
    py_object *globals = main ? py.PyModule_GetDict(main) : NULL;
    for (ssize_t position = 0; globals && position < MAX_GLOBALS && py.PyDict_Next(globals, &position, &key, &value);)
        read_variable(0, key, value, now_ns);
}

/* In the main thread, with the GIL, between two of its instructions. */
static int read_all(void *unused) {
    (void)unused;
    asked = false;
    if (!gv_recording_here() || !py.Py_IsInitialized() || py.PyErr_Occurred()) return 0;
    GV_PROTECT_CALLER;
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if (!integer_type) integer_type = dlsym(RTLD_DEFAULT, "PyLong_Type");
    read_locals(now_ns);
    read_globals(now_ns);
    py.PyErr_Clear();
    return 0;
}

void gv_ask_for_step_numbers(bool due) {
    static int64_t asked_ns;
    if (!gv_python_found || !*gv_process.identity.attempt || gv_process.rank > 0 || (settled && !due)) return;
    int64_t now_ns = gv_clock_ns(CLOCK_MONOTONIC);
    if (now_ns - asked_ns < SHORTEST_PAUSE_NS || !py.Py_IsInitialized() || atomic_exchange(&asked, true)) return;
    asked_ns = now_ns;
    if (py.Py_AddPendingCall(read_all, NULL)) asked = false;
}

void gv_describe_step_numbers(struct gv_text *status) {
    int listed = 0;
    pthread_mutex_lock(&lock);
    for (const struct variable *variable = variables; variable < variables + MAX_VARIABLES; variable++) {
        if (variable->rises < 2 || variable->fell) continue;
        gv_text_printf(status, listed++ ? ",[" : ",\"step_numbers\":[[");
        gv_text_string(status, variable->name);
        gv_text_printf(status, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]", variable->first_ns, variable->first, variable->last_ns,
                       variable->last);
    }
    pthread_mutex_unlock(&lock);
    if (listed) gv_text_printf(status, "]");
}
