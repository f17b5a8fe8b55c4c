/* The interpreter of this process. Its functions are looked up at run time, so that one build serves all versions. */
#pragma once
#include <sys/types.h>

#include "python/layout.h"

typedef struct py_object py_object;

struct py_method {
    const char *name;
    py_object *(*call)(py_object *self, py_object *arguments);
    int flags;
    const char *doc;
};

struct py_builtin_module {
    const char *name;
    void *(*definition)(void);
};

/* The first five need no GIL. */
#define PY_SYMBOLS(X)                                                                   \
    X(int, Py_IsInitialized, (void))                                                    \
    X(int, Py_AddPendingCall, (int (*)(void *), void *))                                \
    X(const char *, PyGILState_GetThisThreadState, (void))                              \
    X(const char *, PyInterpreterState_Main, (void))                                    \
    X(const char *, PyInterpreterState_ThreadHead, (const void *))                      \
    X(int, PyGILState_Ensure, (void))                                                   \
    X(void, PyGILState_Release, (int))                                                  \
    X(void, Py_IncRef, (py_object *))                                                   \
    X(void, Py_DecRef, (py_object *))                                                   \
    X(void, PyErr_Clear, (void))                                                        \
    X(void, PyErr_GetExcInfo, (py_object **, py_object **, py_object **))               \
    X(py_object *, PyEval_GetBuiltins, (void))                                          \
    X(py_object *, PyErr_Occurred, (void))                                              \
    X(py_object *, PyCFunction_NewEx, (struct py_method *, py_object *, py_object *))   \
    X(py_object *, PyDict_GetItem, (py_object *, py_object *))                          \
    X(py_object *, PyDict_GetItemString, (py_object *, const char *))                   \
    X(py_object *, PyImport_GetModuleDict, (void))                                      \
    X(int, PyList_Append, (py_object *, py_object *))                                   \
    X(long, PyLong_AsLong, (py_object *))                                               \
    X(py_object *, PyLong_FromUnsignedLong, (unsigned long))                            \
    X(int, PyModule_ExecDef, (py_object *, void *))                                     \
    X(py_object *, PyModule_GetDict, (py_object *))                                     \
    X(py_object *, PyModule_New, (const char *))                                        \
    X(py_object *, PyObject_GetAttrString, (py_object *, const char *))                 \
    X(py_object *, PyObject_CallFunctionObjArgs, (py_object *, ...))                    \
    X(int, PyDict_Next, (py_object *, ssize_t *, py_object **, py_object **))           \
    X(py_object *, PySys_GetObject, (const char *))                                     \
    X(ssize_t, PyTuple_Size, (py_object *))                                             \
    X(py_object *, PyVectorcall_Call, (py_object *, py_object *, py_object *))          \
    X(py_object *, PyTuple_GetItem, (py_object *, ssize_t))                             \
    X(const char *, PyUnicode_AsUTF8, (py_object *))

#define PY_FIELD(result, name, parameters) result(*name) parameters;

extern struct py_api {
    const struct py_layout *layout;
    PY_SYMBOLS(PY_FIELD)
    py_object *none;
    const void *code_type;
    const char *runtime; /* the interpreter's static state, which holds the GIL */
    struct py_builtin_module *const *builtin_modules;
} py;

/* Installs the hooks and names the GIL's holders, where the main thread has not come to that. The calling thread must
 * be one of Python's, and hold no lock but the GIL. */
void py_catch_up(void);
/* Has the main thread do the same, when it next runs Python code. Needs no GIL. */
void py_ask_main_thread(void);
/* See fork_warning.c. */
void py_hide_writer_from_fork(void);
