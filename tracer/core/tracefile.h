/* One append-only file of a trace. The functions return 0 or an errno value. */
#pragma once
#include <limits.h>

#include "core/descriptor.h"

struct gv_trace_file {
    char path[PATH_MAX + 32];
    struct gv_descriptor descriptor;
    int64_t bytes; /* with those that wait */
    bool gathers;  /* small chunks wait for the next status, so that a round of writing is one system call */
    size_t waiting_bytes;
    uint8_t waiting[32 << 10];
};

/* Creates `path`, which the caller has set. */
int gv_file_create(struct gv_trace_file *file);
/* Opens it again if the calling thread has no descriptor of it. */
int gv_file_reopen(struct gv_trace_file *file);
/* After a failure, the file holds whole chunks only. */
int gv_file_append(struct gv_trace_file *file, struct gv_chunk_header header, const void *payload);
int gv_file_truncate(struct gv_trace_file *file, int64_t bytes);
/* Has a network file system send what it holds back, and tell whether that worked. */
int gv_file_deliver(struct gv_trace_file *file);
