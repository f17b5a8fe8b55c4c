/* A growing piece of text, for JSON. */
#pragma once
#include "core/base.h"

struct gv_text {
    char *data;
    size_t length, capacity;
    bool failed; /* memory ran out, so something is missing */
};

void gv_text_append(struct gv_text *text, const char *data, size_t length);
void gv_text_printf(struct gv_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends a quoted JSON string, cut at GV_MAX_NAME_BYTES. */
void gv_text_string(struct gv_text *text, const char *value);
/* Appends `,"key":"value"`, unless the value is NULL. */
void gv_text_field(struct gv_text *text, const char *key, const char *value);
/* The same for a file's name, whose values are masked. */
void gv_text_path(struct gv_text *text, const char *key, const char *path);
#define GV_MAX_UTF8_BYTES 4
/* Returns the number of bytes. What is no character becomes a question mark. */
size_t gv_encode_utf8(char *bytes, uint32_t character);
void gv_text_free(struct gv_text *text);
