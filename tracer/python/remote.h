/* The threads and stacks of a running interpreter, in this process or in a worker of it. Whatever is read may change or
 * be freed at any moment, so the kernel copies all of it, and no lock is taken. For the sampler only. */
#pragma once
#include "python/frames.h"

struct py_process {
    int pid;
    intptr_t shift; /* from where the interpreter's library lies in this process to where it lies in that one */
};

struct py_thread {
    const char *state;
    uintptr_t ident; /* its pthread_t */
    int tid;
};

/* False unless the process runs the same interpreter as this one. */
bool py_find_process(int pid, struct py_process *process);
/* The threads of the main interpreter, newest first. Returns how many. */
int py_list_threads(const struct py_process *process, struct py_thread *threads, int most);
/* The frames, innermost first and with their classes' names. Returns how many, or -1 if the thread has gone or its stack changed too fast. */
int py_read_stack(const struct py_process *process, const struct py_thread *thread, struct py_frame frames[PY_MAX_FRAMES]);
/* False if the frame's code was freed meanwhile: its names might then be any other text of the program's. */
bool py_read_place(const struct py_process *process, const struct py_frame *frame, struct py_place *place);
