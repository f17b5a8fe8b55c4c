#include "files/names.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool begins_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static bool is_storage_or_terminal(const char *path) {
    static const char *const devices[] = {"/dev/shm/", "/dev/pts/", "/dev/tty", "/dev/console", "/dev/sd", "/dev/vd", "/dev/nvme"};
    for (size_t i = 0; i < GV_LENGTH(devices); i++)
        if (begins_with(path, devices[i])) return true;
    return !begins_with(path, "/dev/") && !begins_with(path, "/proc/") && !begins_with(path, "/sys/");
}

/* Programs open URLs by mistake, and name downloads after them. Their queries and user names may hold secrets. */
static void drop_secrets(char *name) {
    name[strcspn(name, "?")] = 0;
    char *host = strstr(name, ":/");
    if (!host) return;
    host += 1 + strspn(host + 1, "/");
    const char *at = memrchr(host, '@', strlen(host));
    if (at) memmove(host, at + 1, strlen(at));
}

static bool finish(char *name) {
    if (!is_storage_or_terminal(name)) return false;
    drop_secrets(name);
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
