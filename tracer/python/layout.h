/* Where CPython keeps what a stack is made of. Its API tells that only to a thread which holds the interpreter. */
#pragma once
#include "core/base.h"

/* Offsets in bytes. A field that a version lacks is 0. */
struct py_layout {
    int minor;
    int state_ident, state_frame;
    int cframe_frame; /* 3.11 and 3.12: `state_frame` leads to a C frame, and that to the Python frame */
    int frame_back, frame_code, frame_position, frame_owner;
    int code_units, code_file, code_name, code_first_line, code_lines;
    int ascii_text, wide_text; /* where a string's characters begin */
    int frame_locals;
    int code_qualified_name; /* with its class; from 3.11 */
};

/* These are the same in all versions. */
enum {
    PY_OBJECT_TYPE = 8,
    PY_OBJECT_LENGTH = 16, /* of strings and bytes */
    PY_OBJECT_BYTES = 16,  /* the header of every object; larger in free-threaded and some debug builds */
    PY_TYPE_BASIC_SIZE = 32,
    PY_BYTES_DATA = 32,
    PY_STRING_STATE = 32,
    PY_STATE_NEXT = 8, /* the next older thread's state */
    PY_FIRST_FOREIGN_OWNER = 3, /* frames of this owner and later ones only mark where C called Python */
};

/* NULL for a version that is not known. */
const struct py_layout *py_layout_of(int major, int minor);
