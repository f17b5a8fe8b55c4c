/* Finds the interpreter and starts the hooks. No Python code runs for that, and no module is imported. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/settings.h"
#include "core/state.h"
#include "python/api.h"
#include "python/exception.h"
#include "python/hooks.h"
#include "python/pauses.h"
#include "python/repeats.h"
#include "python/stacks.h"

struct py_api py;
_Atomic bool gv_python_found;

static bool unwanted;
static _Atomic bool installed, asked;

/* At load, before the program can change its environment. */
__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv(GV_ENV_PYTHON_HOOKS);
    unwanted = setting && !strcmp(setting, "OFF");
}

bool gv_python_wanted(void) { return !unwanted; }

static bool find_symbols(void) {
#define FIND(result, name, parameters) (py.name = dlsym(RTLD_DEFAULT, #name)) &&
    return PY_SYMBOLS(FIND)(py.none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct")) &&
           (py.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type")) && (py.runtime = dlsym(RTLD_DEFAULT, "_PyRuntime")) &&
           (py.builtin_modules = dlsym(RTLD_DEFAULT, "PyImport_Inittab"));
}

static bool has_usual_objects(void) {
    const char *base_type = dlsym(RTLD_DEFAULT, "PyBaseObject_Type");
    return base_type && *(const ssize_t *)(base_type + PY_TYPE_BASIC_SIZE) == PY_OBJECT_BYTES;
}

static void find(void) {
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    int major = 0, minor = 0;
    if (get_version && sscanf(get_version(), "%d.%d", &major, &minor) == 2) {
        if ((py.layout = py_layout_of(major, minor)) && has_usual_objects() && find_symbols())
            gv_python_found = true;
        else
            gv_warn("Python's lines and pauses are not recorded: this gvarp does not know %sPython %d.%d. Use CPython 3.10 to "
                    "3.14 with the GIL, or a newer gvarp.", py.layout ? "this build of " : "", major, minor);
    }
    dlerror(); /* our failed look-ups are not the program's */
}

/* With the GIL. */
static int work(void *unused) {
    (void)unused;
    asked = false;
    if (!gv_tracing() || py.PyErr_Occurred()) return 0;
    GV_PROTECT_CALLER;
    if (!atomic_exchange(&installed, true)) {
        char version[16];
        snprintf(version, sizeof version, "3.%d", py.layout->minor);
        gv_set_process_text("python", version);
        py_watch_collector();
        py_watch_gil();
        py_watch_uncaught_exception();
        py_hide_writer_from_fork();
    }
    py_note_thread();
    py_watch_blocking();
    py_watch_jax();
    py_name_gil_holders();
    py.PyErr_Clear();
    return 0;
}

void py_ask_main_thread(void) {
    if (py.Py_IsInitialized() && !atomic_exchange(&asked, true) && py.Py_AddPendingCall(work, NULL)) asked = false;
}

void py_catch_up(void) {
    if (!gv_python_found || (installed && !asked) || !py.Py_IsInitialized() || !py.PyGILState_GetThisThreadState()) return;
    int state = py.PyGILState_Ensure();
    work(NULL);
    py.PyGILState_Release(state);
}

bool gv_python_find(void) {
    /* No thread waits for the one that looks: that one may wait for the loader, which another thread holds. */
    static _Atomic bool looked;
    if (!unwanted && !GV_LOAD(looked, relaxed) && !atomic_exchange(&looked, true)) find();
    return gv_python_found;
}

void gv_python_start(void) {
    if (gv_python_find() && !installed) py_ask_main_thread();
}
