/* Which descriptors are files, and what they are called in a trace. Safe in a signal handler; may change errno. */
#pragma once
#include "core/base.h"

#define GV_MAX_FILE_NAME_BYTES 512 /* on the stack, which may be a signal handler's small one */

/* False for what is neither storage nor one of the channels below: event descriptors, devices, /proc and /sys. */
bool gv_name_descriptor(int fd, char name[GV_MAX_FILE_NAME_BYTES]);
/* For the writer, which has descriptors of its own. */
bool gv_name_descriptor_of(int tid, int fd, char name[GV_MAX_FILE_NAME_BYTES]);
bool gv_name_path(const char *path, char name[GV_MAX_FILE_NAME_BYTES]);
/* A pipe that has a path counts as a file. */
#define GV_PIPE_NAME "pipe"
#define GV_SOCKET_NAME "socket"
#define GV_TERMINAL_NAME "terminal"
