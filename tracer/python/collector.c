/* Times Python's garbage collector, by an entry in gc.callbacks. It is written in C, so no debugger or profiler sees it run. */
#include <string.h>

#include "core/activities.h"
#include "core/clock.h"
#include "core/state.h"
#include "python/api.h"
#include "python/loop.h"
#include "python/pauses.h"
#include "python/repeats.h"
#include "python/stacks.h"

#define MIN_PAUSE_NS 20000 /* shorter ones take about as long as the allocations that cause them */
/* A short collection strikes on any line. Without a site, the writer can merge many into one row. */
#define MIN_SITED_NS 1000000
#define TAKES_TUPLE 1 /* METH_VARARGS */

struct py_collection py_last_collection;

static void record(py_object *details) {
    static const struct gv_function function = {"gc", GV_KIND_WAIT, NULL};
    static const char *const labels[] = {"generation 0", "generation 1", "generation 2"};
    struct py_collection *last = &py_last_collection;
    last->end = gv_ticks();
    if (last->end - last->start < gv_ticks_in(MIN_PAUSE_NS)) return;
    py_object *number = py.PyDict_GetItemString(details, "generation");
    size_t generation = number ? (size_t)py.PyLong_AsLong(number) : GV_LENGTH(labels);
    last->label = generation < GV_LENGTH(labels) ? labels[generation] : NULL;
    struct gv_thread *thread = py_recording_thread();
    if (!thread || !py.Py_IsInitialized()) return; /* the collections at the interpreter's end are no pauses */
    py_paused(last->end - last->start);
    bool sited = last->end - last->start >= gv_ticks_in(MIN_SITED_NS);
    gv_record_activity(GV_ACTIVITY_GC, last->start, last->end, last->label, 0, sited ? py_activity_node(thread, &function) : 0);
    py_watch_blocking(); /* an import allocates enough to bring a collection about */
    py_watch_jax();
}

static py_object *on_collection(py_object *self, py_object *arguments) {
    (void)self;
    py_object *phase = py.PyTuple_GetItem(arguments, 0), *details = phase ? py.PyTuple_GetItem(arguments, 1) : NULL;
    const char *text = details && gv_tracing() ? py.PyUnicode_AsUTF8(phase) : NULL;
    if (text && !strcmp(text, "start")) py_last_collection = (struct py_collection){.start = gv_ticks()};
    else if (text && py_last_collection.start && !py_last_collection.end) record(details);
    py.PyErr_Clear();
    py.Py_IncRef(py.none);
    return py.none;
}

/* A copy of the gc module that sys.modules and the import hooks never see. Its lists are the interpreter's own. */
static py_object *private_gc_module(void) {
    const struct py_builtin_module *builtin = *py.builtin_modules;
    while (builtin->name && strcmp(builtin->name, "gc")) builtin++;
    py_object *module = builtin->name ? py.PyModule_New("gc") : NULL;
    if (module) py.PyModule_ExecDef(module, builtin->definition());
    return module;
}

void py_watch_collector(void) {
    static struct py_method method = {"gvarp_time_collection", on_collection, TAKES_TUPLE, NULL};
    py_object *module = private_gc_module();
    py_object *callbacks = module ? py.PyDict_GetItemString(py.PyModule_GetDict(module), "callbacks") : NULL;
    py_object *callback = callbacks ? py.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    if (!callback || py.PyList_Append(callbacks, callback))
        gv_warn("Python's garbage collection is not recorded: the interpreter has no gc.callbacks.");
    py.PyErr_Clear();
    py.Py_DecRef(callback);
    py.Py_DecRef(module);
}
