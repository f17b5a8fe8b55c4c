/* Reads a thread's Python stack without the GIL. A thread's own frames stand still while it is in our code. Another
 * thread's may change or be freed at any time, so they are copied by the kernel, which reports a bad address. */
#pragma once
#include "python/api.h"

#define PY_MAX_FRAMES 256 /* of a deeper stack, the outer part is not looked at */

struct py_walk {
    const char *next;
    bool own;
    int depth;
};

struct py_frame {
    uint64_t code; /* tells code objects apart, also one that took the address of another */
    int unit;      /* the instruction, counted in units of two bytes */
    int first_line;
    const char *name, *file, *lines; /* Python objects */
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
