/* Python leaves an uncaught exception in sys.last_type and sys.last_traceback, where an entry of atexit finds it. So
 * sys.excepthook stays the program's, and nothing runs before the end. The message is never read: it may hold data.
 * PyTorch's spawn, Hydra and many scripts catch the exception, and call sys.exit while they handle it. That counts too. */
#include "python/exception.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/definitions.h"
#include "core/fork.h"
#include "core/state.h"
#include "python/frames.h"
#include "python/hooks.h"

#define MAX_FRAMES 64 /* the innermost */
#define TAKES_NOTHING 4 /* METH_NOARGS */
#define TAKES_ARRAY 0x80 /* METH_FASTCALL */
#define MODULE_METHODS 64 /* where a PyModuleDef points to its functions */

static py_object *(*real_exit)(py_object *module, py_object *const *arguments, ssize_t count);
/* The exception that was being handled at the last sys.exit. It is a failure only if the process then exits with an error. */
static _Atomic(struct gv_text *) handled;

GV_AFTER_FORK { handled = NULL; }

static void append_frame(struct gv_text *text, bool first, const char *function, const char *file, long line) {
    gv_text_printf(text, first ? ",\"python_stack\":[[" : ",[");
    gv_text_string(text, function);
    gv_text_printf(text, ",");
    gv_text_string(text, file);
    gv_text_printf(text, ",%ld]", line);
}

const char *gv_python_state(void) { return gv_python_found ? py_own_state() : NULL; }

void gv_python_describe_stack(struct gv_text *text, const char *state) {
    if (!state) return;
    struct py_walk walk = py_walk_from(state, false);
    int count = 0;
    for (struct py_frame frame; count < MAX_FRAMES && py_next_frame(&walk, &frame);) {
        struct py_place place = py_place_of(&walk, &frame);
        append_frame(text, !count++, place.function, place.file, place.line);
    }
    if (count) gv_text_printf(text, "]");
}

/* Only for attributes that their owner keeps alive. NULL stands for None too. */
static py_object *borrow(py_object *owner, const char *name) {
    py_object *value = owner ? py.PyObject_GetAttrString(owner, name) : NULL;
    py.PyErr_Clear();
    py.Py_DecRef(value);
    return value == py.none ? NULL : value;
}

static const char *text_of(py_object *string) { return (string ? py.PyUnicode_AsUTF8(string) : NULL) ?: "?"; }

static void describe_traceback(struct gv_text *text, py_object *entry) {
    py_object *entries[MAX_FRAMES];
    size_t count = 0;
    for (; entry; entry = borrow(entry, "tb_next")) entries[count++ % MAX_FRAMES] = entry;
    for (size_t i = 0; i < count && i < MAX_FRAMES; i++) {
        entry = entries[(count - 1 - i) % MAX_FRAMES];
        py_object *code = borrow(borrow(entry, "tb_frame"), "f_code"), *line = py.PyObject_GetAttrString(entry, "tb_lineno");
        long number = line ? py.PyLong_AsLong(line) : 0;
        py.Py_DecRef(line);
        append_frame(text, !i, text_of(borrow(code, "co_name")), text_of(borrow(code, "co_filename")), gv_most(number, 0));
    }
    if (count) gv_text_printf(text, "]");
}

static bool describe_exception(struct gv_text *line, py_object *type, py_object *traceback) {
    py_object *name = type && type != py.none ? py.PyObject_GetAttrString(type, "__name__") : NULL;
    if (name) {
        gv_text_printf(line, "{\"type\":\"failure\",\"kind\":\"exception\",\"time_ns\":%" PRId64, gv_clock_ns(CLOCK_MONOTONIC));
        gv_text_field(line, "name", text_of(name));
        describe_traceback(line, traceback == py.none ? NULL : traceback);
    }
    py.Py_DecRef(name);
    py.PyErr_Clear();
    return name;
}

static void keep_handled(struct gv_text *line) {
    struct gv_text *earlier = atomic_exchange(&handled, line);
    if (earlier) gv_text_free(earlier);
    free(earlier);
}

void gv_define_handled_exception(void) {
    struct gv_text *line = atomic_exchange(&handled, NULL);
    if (line) gv_define(line);
    free(line);
}

static void note_handled(void) {
    GV_PROTECT_CALLER;
    py_object *type, *value, *traceback;
    py.PyErr_GetExcInfo(&type, &value, &traceback);
    /* A wrapper that catches SystemExit and exits in turn has nothing to add. */
    if (type != py.PyDict_GetItemString(py.PyEval_GetBuiltins(), "SystemExit")) {
        struct gv_text *line = calloc(1, sizeof *line);
        bool found = line && describe_exception(line, type, traceback);
        keep_handled(found ? line : NULL);
        if (!found) free(line);
    }
    py.Py_DecRef(type);
    py.Py_DecRef(value);
    py.Py_DecRef(traceback);
}

static py_object *noting_exit(py_object *module, py_object *const *arguments, ssize_t count) {
    if (gv_recording_here()) note_handled();
    return real_exit(module, arguments, count);
}

/* It changes the C function behind sys.exit, so the program keeps the object that it knows. */
static void watch_sys_exit(void) {
    py_object *function = py.PySys_GetObject("exit");
    if (!function || *(void **)((char *)function + PY_OBJECT_TYPE) != dlsym(RTLD_DEFAULT, "PyCFunction_Type")) return;
    struct py_method *method = *(struct py_method **)((char *)function + PY_OBJECT_BYTES);
    if (method->flags != TAKES_ARRAY || strcmp(method->name, "exit")) return;
    real_exit = (void *)method->call;
    method->call = (void *)noting_exit;
}

static py_object *at_exit(py_object *self, py_object *nothing) {
    (void)self, (void)nothing;
    GV_PROTECT_CALLER;
    struct gv_text line = {0};
    if (gv_recording_here() && describe_exception(&line, py.PySys_GetObject("last_type"), py.PySys_GetObject("last_traceback"))) {
        keep_handled(NULL);
        gv_define(&line);
    }
    py.Py_IncRef(py.none);
    return py.none;
}

/* atexit.register, without importing the module. The list that it adds to is the interpreter's. */
static struct py_method *find_register(void) {
    const struct py_builtin_module *builtin = *py.builtin_modules;
    while (builtin->name && strcmp(builtin->name, "atexit")) builtin++;
    struct py_method *method = builtin->name ? *(struct py_method **)((char *)builtin->definition() + MODULE_METHODS) : NULL;
    while (method && method->name && strcmp(method->name, "register")) method++;
    return method && method->name ? method : NULL;
}

void py_watch_uncaught_exception(void) {
    static struct py_method method = {"gvarp_note_exception", at_exit, TAKES_NOTHING, NULL};
    struct py_method *found = find_register();
    py_object *add = found ? py.PyCFunction_NewEx(found, NULL, NULL) : NULL;
    py_object *callback = add ? py.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    py_object *added = callback ? py.PyObject_CallFunctionObjArgs(add, callback, NULL) : NULL;
    py.PyErr_Clear();
    if (!added) gv_warn("an uncaught Python exception would show only as an exit status: the interpreter has no built-in atexit.");
    py.Py_DecRef(added);
    py.Py_DecRef(callback);
    py.Py_DecRef(add);
    watch_sys_exit();
}
