/* Whose code a frame runs, judged by its file and name. */
#pragma once
#include "python/frames.h"

enum py_origin {
    PY_OWN = 1,          /* the user's */
    PY_LIBRARY = 2,      /* an installed package that may hold the main loop, such as a trainer */
    PY_PLUMBING = 4,     /* the standard library, generated code, and the packages that make the traced calls */
    PY_LOADER = 8,       /* besides one of those: it belongs to a library that loads batches */
    PY_GENERATES = 16,   /* besides one of those: it is called `generate` */
};

/* A set of the above. Cheap for code that any thread has asked about before. */
unsigned py_origin_of(const struct py_walk *walk, const struct py_frame *frame);
/* Whether any frame of the calling thread has one of these origins. */
bool py_called_by(unsigned origins);
