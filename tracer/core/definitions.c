#include "core/definitions.h"

#include <string.h>

#include "core/fork.h"
#include "core/record.h"
#include "core/state.h"

/* If the file system hangs while the program keeps creating communicators, recording stops here. */
#define MAX_QUEUED_BYTES (GV_MAX_CHUNK_BYTES / 2)
#define MAX_INHERITED_BYTES (8 << 20) /* keeps memory from growing with the run; about 50,000 call sites */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
GV_HELD_AT_FORK(lock);
static struct gv_text queue, inheritance;
static size_t inherited_bytes;

GV_AFTER_FORK {
    gv_text_free(&queue);
    inherited_bytes = inheritance.length;
}

bool gv_definitions_inheritable(void) { return !inheritance.failed; }

static void keep_for_children(const struct gv_text *line) {
    static const char *const own_types[] = {"{\"type\":\"process\"", "{\"type\":\"warning\"", "{\"type\":\"label\"", "{\"type\":\"task\"",
        "{\"type\":\"stack\"", "{\"type\":\"code\"", "{\"type\":\"function\"", "{\"type\":\"line\"", "{\"type\":\"failure\""};
    for (size_t i = 0; i < GV_LENGTH(own_types); i++)
        if (line->failed || !strncmp(line->data, own_types[i], strlen(own_types[i]))) return;
    inheritance.failed |= inheritance.length + line->length > MAX_INHERITED_BYTES;
    gv_text_append(&inheritance, line->data, line->length);
}

void gv_define(struct gv_text *line) {
    gv_text_append(line, "}\n", 2);
    if (gv_tracing()) {
        pthread_mutex_lock(&lock);
        queue.failed |= line->failed || queue.length + line->length > MAX_QUEUED_BYTES;
        gv_text_append(&queue, line->data, line->length);
        keep_for_children(line);
        pthread_mutex_unlock(&lock);
    }
    gv_text_free(line);
}

void gv_define_first(struct gv_text *line) {
    pthread_mutex_lock(&lock);
    gv_text_append(line, inheritance.data, inherited_bytes);
    gv_text_append(line, queue.data, queue.length);
    line->failed |= queue.failed;
    gv_text_free(&queue);
    queue = *line;
    pthread_mutex_unlock(&lock);
}

struct gv_text gv_take_definitions(void) {
    pthread_mutex_lock(&lock);
    struct gv_text taken = queue;
    queue = (struct gv_text){0};
    pthread_mutex_unlock(&lock);
    return taken;
}

void gv_set_rank(int32_t rank, int32_t size, const char *source) {
    static _Atomic bool told_by_mpi;
    if (!strcmp(source, "mpi")) told_by_mpi = true;
    else if (told_by_mpi) return;
    /* A job may use NCCL and Gloo together, and the smaller one's group is not the job. */
    static _Atomic int32_t largest_size;
    if (strcmp(source, "environment") && !told_by_mpi && size < largest_size) return;
    largest_size = size;
    if (!gv_tracing()) return;
    GV_PROTECT_CALLER;
    gv_process.rank = rank;
    gv_process.size = size;
    gv_process.joined_job = true;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\",\"rank\":%d,\"size\":%d", rank, size);
    gv_text_field(&line, "rank_source", source);
    gv_define(&line);
}

void gv_set_process_text(const char *key, const char *value) {
    if (!gv_tracing()) return;
    GV_PROTECT_CALLER;
    struct gv_text line = {0};
    gv_text_printf(&line, "{\"type\":\"process\"");
    gv_text_field(&line, key, value);
    gv_define(&line);
}
