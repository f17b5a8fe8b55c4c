#include "files/names.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/secrets.h"

static bool begins_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static bool begins_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !begins_with(text, *prefixes)) prefixes++;
    return *prefixes;
}

static bool finish(char *name) {
    static const char *const terminals[] = {"/dev/pts/", "/dev/tty", "/dev/console", NULL};
    static const char *const storage[] = {"/dev/shm/", "/dev/sd", "/dev/vd", "/dev/nvme", NULL};
    static const char *const kernel[] = {"/dev/", "/proc/", "/sys/", NULL};
    if (begins_with_any(name, terminals)) return strcpy(name, GV_TERMINAL_NAME);
    if (begins_with_any(name, kernel) && !begins_with_any(name, storage)) return false;
    gv_mask_file_name(name, GV_MAX_FILE_NAME_BYTES);
    return true;
}

bool gv_name_path(const char *path, char name[GV_MAX_FILE_NAME_BYTES]) {
    *(char *)mempcpy(name, path, strnlen(path, GV_MAX_FILE_NAME_BYTES - 1)) = 0;
    return finish(name);
}

static bool name_link(const char *path, char name[GV_MAX_FILE_NAME_BYTES]) {
    ssize_t length = readlink(path, name, GV_MAX_FILE_NAME_BYTES - 1);
    if (length <= 0) return false;
    name[length] = 0;
    if (begins_with(name, "pipe:")) return strcpy(name, GV_PIPE_NAME);
    if (begins_with(name, "socket:")) return strcpy(name, GV_SOCKET_NAME);
    if (begins_with(name, "host:")) return strcpy(name, GV_PIPE_NAME); /* gVisor's name for what it was handed at its start */
    return *name == '/' && finish(name);
}

/* It formats the path by hand, since a signal handler may call it. */
bool gv_name_descriptor(int fd, char name[GV_MAX_FILE_NAME_BYTES]) {
    static const char directory[] = "/proc/thread-self/fd/"; /* /proc/self has none once the main thread has ended */
    if (fd < 0) return false;
    char link[sizeof directory + 10], *path = link + sizeof link;
    *--path = 0;
    do *--path = '0' + fd % 10;
    while (fd /= 10);
    return name_link(memcpy(path - strlen(directory), directory, strlen(directory)), name);
}

bool gv_name_descriptor_of(int tid, int fd, char name[GV_MAX_FILE_NAME_BYTES]) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/fd/%d", tid, fd);
    return fd >= 0 && name_link(path, name);
}
