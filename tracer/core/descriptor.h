/* The program may close any descriptor and get its number again, so ours are checked before use. */
#pragma once
#include <sys/stat.h>

#include "core/base.h"

struct gv_descriptor {
    bool open;
    int fd;
    dev_t device;
    ino_t inode;
};

/* Moves `fd` above the numbers that programs pick or expect. Passes -1 through. */
int gv_move_aside(int fd);
/* Notes which file `fd` is now. */
struct gv_descriptor gv_descriptor_of(int fd);
bool gv_descriptor_intact(const struct gv_descriptor *descriptor, struct stat *status);
void gv_descriptor_close(struct gv_descriptor *descriptor);
/* Reads at most size - 1 bytes and ends them with a zero. Returns how many; 0 on failure. */
size_t gv_read_file(const char *path, char *buffer, size_t size);
