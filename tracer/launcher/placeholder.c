/* The library cannot report that it never ran, as in a static program. So jsirun leaves a trace without
 * calls, and the first process under it that records removes that. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/chunk.h"
#include "core/room.h"
#include "launcher/launcher.h"

#define LEAST_ROOM_BYTES 8192 /* a block for this file, and one for the trace that replaces it */

static const char status[] = "{\"state\":\"ended\",\"lost_device_records\":0,\"pending\":[]}";

static int create(const char *path) { return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); }

/* Returns the first real failure; other ranks are making the same directories. */
static int make_parents(char *path) {
    int error = 0;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST && !error) error = errno;
        *slash = '/';
    }
    return error;
}

static int fill(int fd, const struct gv_identity *identity, char *const *command) {
    struct gv_text text = {0};
    gv_describe_process(&text, identity, command);
    struct sigaction before;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &before);
    int error = text.failed ? ENOMEM : gv_write_file_header(fd);
    if (!error) error = gv_write_chunk(fd, gv_json_header(GV_CHUNK_DEFINITIONS, text.length), text.data);
    if (!error) error = gv_write_chunk(fd, gv_json_header(GV_CHUNK_STATUS, strlen(status)), status);
    sigaction(SIGXFSZ, &before, NULL);
    gv_text_free(&text);
    return error;
}

int gv_leave_placeholder(const struct gv_identity *identity, const struct gv_options *options, char path[PATH_MAX]) {
    if (!gv_trace_path(identity, path)) return ENAMETOOLONG;
    int fd = create(path), error = 0;
    if (fd < 0 && errno == ENOENT) {
        error = make_parents(path);
        fd = create(path);
    }
    if (fd < 0) return error ? error : errno;
    bool has_room = gv_allowed_bytes(identity, identity->size, options->max_bytes) >= LEAST_ROOM_BYTES;
    error = has_room ? fill(fd, identity, options->command) : GV_NO_ROOM;
    if (close(fd) && !error && errno != EINTR) error = errno;
    if (error) unlink(path);
    return error;
}
