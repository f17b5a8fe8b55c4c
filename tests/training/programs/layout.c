/* Prints the row of tracer/python/layout.c that the headers of one CPython version call for. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(field, value) printf(", ." #field " = %d", (int)(value))

int main(void) {
    printf("{.minor = %d", PY_MINOR_VERSION);
    SHOW(state_ident, offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION == 10
    SHOW(state_frame, offsetof(PyThreadState, frame));
    SHOW(frame_back, offsetof(PyFrameObject, f_back));
    SHOW(frame_code, offsetof(PyFrameObject, f_code));
    SHOW(frame_position, offsetof(PyFrameObject, f_lasti));
#else
#if PY_MINOR_VERSION <= 12
    SHOW(state_frame, offsetof(PyThreadState, cframe));
    SHOW(cframe_frame, offsetof(_PyCFrame, current_frame));
    SHOW(frame_back, offsetof(_PyInterpreterFrame, previous));
    SHOW(frame_code, offsetof(_PyInterpreterFrame, f_code));
    SHOW(frame_position, offsetof(_PyInterpreterFrame, prev_instr));
#else
    SHOW(state_frame, offsetof(PyThreadState, current_frame));
    SHOW(frame_back, offsetof(_PyInterpreterFrame, previous));
    SHOW(frame_code, offsetof(_PyInterpreterFrame, f_executable));
    SHOW(frame_position, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
    SHOW(frame_owner, offsetof(_PyInterpreterFrame, owner));
    SHOW(code_units, offsetof(PyCodeObject, co_code_adaptive));
#endif
    SHOW(code_file, offsetof(PyCodeObject, co_filename));
    SHOW(code_name, offsetof(PyCodeObject, co_name));
    SHOW(code_first_line, offsetof(PyCodeObject, co_firstlineno));
    SHOW(code_lines, offsetof(PyCodeObject, co_linetable));
    SHOW(ascii_text, sizeof(PyASCIIObject));
    SHOW(wide_text, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION == 10
    SHOW(frame_locals, offsetof(PyFrameObject, f_localsplus));
#else
    SHOW(frame_locals, offsetof(_PyInterpreterFrame, localsplus));
    SHOW(code_qualified_name, offsetof(PyCodeObject, co_qualname));
#endif
    puts("}");
}
