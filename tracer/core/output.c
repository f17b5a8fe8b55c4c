#include "core/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "core/chunk.h"
#include "core/definitions.h"
#include "core/descriptor.h"
#include "core/process.h"
#include "core/record.h"

#define LAST_WORDS_BYTES 256 /* under the cap, room for the status that tells of it */

static char path[PATH_MAX];
static const char *placeholder_path;
static struct gv_descriptor file;
static int64_t file_bytes;
static bool closed;

static bool fail(int error) {
    gv_warn("cannot write the trace in %s: %s. The program goes on unrecorded; give -o a writable directory with "
            "enough space.", gv_process.identity.directory, strerror(error));
    gv_stop_recording();
    closed = true;
    gv_descriptor_close(&file);
    return false;
}

static bool open_file(int flags) {
    file = gv_descriptor_of(gv_move_aside(open(path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666)));
    return file.open || fail(errno);
}

bool gv_output_create(const char *placeholder) {
    placeholder_path = placeholder;
    return gv_trace_path(&gv_process.identity, path) ? open_file(O_CREAT | O_EXCL) : fail(ENAMETOOLONG);
}

int64_t gv_output_room(void) { return gv_process.max_bytes - file_bytes - LAST_WORDS_BYTES; }

static bool append(struct gv_chunk_header header, const void *payload) {
    struct stat status;
    if (!gv_descriptor_intact(&file, &status)) {
        if (!open_file(0)) return false;
    } else if (!status.st_nlink && access(path, F_OK)) {
        return fail(ENOENT);
    }
    int error = file_bytes ? 0 : gv_write_file_header(file.fd);
    if (!error) error = gv_write_chunk(file.fd, header, payload);
    if (!file_bytes && placeholder_path) unlink(placeholder_path);
    if (error) {
        /* Leave whole chunks only. Where that fails too, the reader copes with a cut file. */
        int ignored __attribute__((unused)) = file_bytes ? ftruncate(file.fd, file_bytes) : unlink(path);
        return fail(error);
    }
    file_bytes += (file_bytes ? 0 : sizeof(struct gv_file_header)) + sizeof header + header.payload_bytes;
    return true;
}

static bool append_under_cap(struct gv_chunk_header header, const void *payload) {
    static const char capped[] = "{\"state\":\"capped\",\"lost_device_records\":0,\"pending\":[]}";
    /* The first chunk says whose trace this is, and is written whatever its size. */
    if (!file_bytes || (int64_t)sizeof header + header.payload_bytes <= gv_output_room()) return append(header, payload);
    if (!append(gv_json_header(GV_CHUNK_STATUS, strlen(capped)), capped)) return false;
    gv_warn("a trace reached --max-size (%" PRId64 " bytes). The program goes on unrecorded.", gv_process.max_bytes);
    gv_stop_recording();
    closed = true;
    gv_descriptor_close(&file);
    return false;
}

bool gv_output_chunk(struct gv_chunk_header header, const void *payload) {
    if (closed) return false;
    struct gv_text definitions = gv_take_definitions();
    if (definitions.failed) fail(ENOMEM);
    else if (definitions.length)
        append_under_cap(gv_json_header(GV_CHUNK_DEFINITIONS, definitions.length), definitions.data);
    gv_text_free(&definitions);
    return !closed && append_under_cap(header, payload);
}
