/* Reads a thread's Python stack without the GIL. A thread's own frames stand still while it is in our code. Another
 * thread's may change or be freed at any time, so they are copied by the kernel, which reports a bad address. */
#pragma once
#include "python/api.h"

#define PY_MAX_FRAMES 256 /* of a deeper stack, the outer part is not looked at */
#define PY_MAX_FRAME_BYTES 128  /* of a frame, as far as it is read */
#define PY_MAX_HEADER_BYTES 256 /* the same of a code object, or of a thread's state */
#define PY_AT(type, object, offset) (*(type const *)((object) + (offset)))

struct py_walk {
    const char *next;
    bool own;
    int depth;
    int pid; /* of another process, else 0 */
};

struct py_frame {
    uint64_t code; /* tells code objects apart, also one that took the address of another */
    int unit;      /* the instruction, counted in units of two bytes */
    int first_line;
    const char *address, *name, *file, *lines; /* Python objects: the code, and three of its parts */
};

struct py_place {
    char function[256], file[1024];
    int line;
};

/* `state` is a thread's state, or NULL for an empty stack. */
struct py_walk py_walk_from(const char *state, bool own);
/* The calling thread's state; NULL if it has none, or the interpreter is ending. */
const char *py_own_state(void);
/* Gives the frames, innermost first. */
bool py_next_frame(struct py_walk *walk, struct py_frame *frame);
struct py_place py_place_of(const struct py_walk *walk, const struct py_frame *frame);
/* From the process `pid`, or from this one for 0. False at a bad address. */
bool py_copy(int pid, void *to, const char *from, size_t bytes);

/* The rest takes the first bytes of a frame, `raw`, and those of its `code`, whether in place or copied. */

GV_INLINE size_t py_frame_bytes(void) { return py.layout->frame_owner ? py.layout->frame_owner + 1u : py.layout->frame_position + sizeof(int); }
GV_INLINE size_t py_code_bytes(void) { return py.layout->code_lines + sizeof(void *); }
GV_INLINE bool py_is_foreign_frame(const char *raw) { return py.layout->frame_owner && raw[py.layout->frame_owner] >= PY_FIRST_FOREIGN_OWNER; }

GV_INLINE const char *py_code_of(const char *raw) {
    enum { POINTER_TAG = 3 }; /* 3.14 keeps flags in a reference's lowest bits */
    return (const char *)(PY_AT(uintptr_t, raw, py.layout->frame_code) & ~(uintptr_t)POINTER_TAG);
}

GV_INLINE uint64_t py_code_identity(const char *address, const char *code) {
    const struct py_layout *at = py.layout;
    return gv_hash((uintptr_t)address * 31 + PY_AT(uintptr_t, code, at->code_name) * 0x9e3779b97f4a7c15,
                   PY_AT(uintptr_t, code, at->code_file) * 0xa0761d6478bd642f + PY_AT(uintptr_t, code, at->code_lines) * 33 +
                       PY_AT(int, code, at->code_first_line));
}

GV_INLINE struct py_frame py_frame_of(const char *raw, const char *code) {
    const struct py_layout *at = py.layout;
    const char *address = py_code_of(raw);
    int unit = at->code_units ? (intptr_t)(PY_AT(uintptr_t, raw, at->frame_position) - (uintptr_t)address - at->code_units) / 2
                              : PY_AT(int, raw, at->frame_position);
    return (struct py_frame){py_code_identity(address, code), unit, PY_AT(int, code, at->code_first_line), address,
                             PY_AT(char *, code, at->code_name), PY_AT(char *, code, at->code_file), PY_AT(char *, code, at->code_lines)};
}
