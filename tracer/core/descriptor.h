/* A new descriptor takes the lowest free number, which the program may be about to use. So the tracer opens files only
 * in threads that have a descriptor table of their own: the writer, and those of gv_run_aside. core/alone.h has the one
 * exception. */
#pragma once
#include <sys/stat.h>

#include "core/base.h"

/* A descriptor that is kept. It is checked before use, as its table may have gone or the program may have closed it. */
struct gv_descriptor {
    bool open;
    int fd;
    uint32_t table; /* 0 for the program's */
    dev_t device;
    ino_t inode;
};

/* Takes over `fd`, which may be -1. Use the number in the result from then on. */
struct gv_descriptor gv_descriptor_of(int fd);
bool gv_descriptor_intact(const struct gv_descriptor *descriptor, struct stat *status);
void gv_descriptor_close(struct gv_descriptor *descriptor);
/* For any thread. Reads at most size - 1 bytes and ends them with a zero. Returns how many; 0 on failure. */
size_t gv_read_file(const char *path, char *buffer, size_t size);

/* Runs `work` in a thread with an empty table, and waits for it. Only its memory mappings outlast it. Unless the caller
 * is a thread of the tracer, `work` must not call dlopen or dlsym: the caller may hold the loader's lock. */
void gv_run_aside(void (*work)(void *), void *argument);
bool gv_runs_aside(void);
/* The reverse, for `work` that needs one of the program's descriptors. It must open nothing. */
void gv_run_in_program_table(void (*work)(void *), void *argument);
/* Until this call no code of the program runs, and gv_run_aside needs no thread. Each such thread calls `introduce` first. */
void gv_respect_program_table(void (*introduce)(void));
/* Whether the system has refused a thread its own table. */
extern _Atomic bool gv_table_refused;
