/* JAX marks nothing that a library could see, and its symbols are hidden. But a compiled function is an object of one
 * type, whose calls can be sent through that type's slot. The real slot takes them on to the object's fast entry. */
#include <string.h>

#include "core/clock.h"
#include "core/state.h"
#include "core/warn.h"
#include "python/api.h"
#include "python/repeats.h"

/* In a type object, the same from Python 3.10 to 3.14. */
#define TYPE_CALL 128
#define TYPE_FLAGS 168
#define HAS_FAST_ENTRY (1UL << 11) /* Py_TPFLAGS_HAVE_VECTORCALL */

typedef py_object *(*call_slot)(py_object *function, py_object *arguments, py_object *keywords);

static bool watching;

/* jax.numpy's functions are compiled too. The name lies in the function's dictionary, so no Python code runs. */
static bool is_part_of_jax(py_object *function) {
    py_object *module = py.PyObject_GetAttrString(function, "__module__");
    const char *name = module && module != py.none ? py.PyUnicode_AsUTF8(module) : NULL;
    bool found = name && (!strcmp(name, "jax") || !strncmp(name, "jax.", strlen("jax.")));
    if (!name) py.PyErr_Clear();
    py.Py_DecRef(module);
    return found;
}

/* A call within another is being traced for the compiler, and does not run. */
static py_object *call_compiled(py_object *function, py_object *arguments, py_object *keywords) {
    static __thread unsigned depth __attribute__((tls_model("initial-exec")));
    int64_t start = gv_ticks();
    depth++;
    py_object *result = py.PyVectorcall_Call(function, arguments, keywords);
    if (!--depth && result && gv_tracing() && !is_part_of_jax(function)) py_repeatable_call_ends(start);
    return result;
}

/* Attribute look-ups on a module could run its __getattr__. */
static char *find_type(const char *module_name) {
    py_object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), module_name);
    py_object *names = module ? py.PyModule_GetDict(module) : NULL;
    if (module && !names) py.PyErr_Clear();
    return names ? (char *)py.PyDict_GetItemString(names, "PjitFunction") : NULL;
}

void py_watch_jax(void) {
    char *type = watching ? NULL : find_type("jaxlib._jax") ?: find_type("jaxlib.xla_extension");
    if (!type) return;
    watching = true;
    call_slot *slot = (call_slot *)(type + TYPE_CALL);
    if (*slot != py.PyVectorcall_Call) return gv_warn("JAX's steps are not recorded: this gvarp does not know this jaxlib.");
    *slot = call_compiled;
    *(unsigned long *)(type + TYPE_FLAGS) &= ~HAS_FAST_ENTRY;
}
