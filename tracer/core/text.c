#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/secrets.h"

static bool reserve(struct gv_text *text, size_t more) {
    if (text->failed) return false;
    if (text->length + more < text->capacity) return true;
    size_t capacity = 2 * (text->length + more) + 256;
    char *data = realloc(text->data, capacity);
    text->failed = !data;
    if (!data) return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void gv_text_append(struct gv_text *text, const char *data, size_t length) {
    if (!length || !reserve(text, length)) return;
    memcpy(text->data + text->length, data, length);
    text->length += length;
    text->data[text->length] = 0;
}

void gv_text_printf(struct gv_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !reserve(text, length)) return;
    va_start(arguments, format);
    text->length += vsnprintf(text->data + text->length, length + 1, format, arguments);
    va_end(arguments);
}

void gv_text_string(struct gv_text *text, const char *value) {
    size_t length = strnlen(value, GV_MAX_NAME_BYTES);
    /* A cut must not fall inside a UTF-8 character. */
    while (length > GV_MAX_NAME_BYTES - 3 && (value[length] & 0xc0) == 0x80) length--;
    gv_text_append(text, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = value[i];
        if (byte < ' ' || byte == '"' || byte == '\\') gv_text_printf(text, "\\u%04x", byte);
        else gv_text_append(text, value + i, 1);
    }
    gv_text_append(text, "\"", 1);
}

void gv_text_field(struct gv_text *text, const char *key, const char *value) {
    if (!value) return;
    gv_text_printf(text, ",\"%s\":", key);
    gv_text_string(text, value);
}

void gv_text_path(struct gv_text *text, const char *key, const char *path) {
    if (!path) return;
    size_t size = 2 * strlen(path) + 8;
    char *masked = malloc(size);
    text->failed |= !masked;
    if (masked) gv_mask_file_name(strcpy(masked, path), size);
    gv_text_field(text, key, masked);
    free(masked);
}

size_t gv_encode_utf8(char *bytes, uint32_t character) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    if (character >= 0x110000) character = '?';
    size_t more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000), length = 0;
    bytes[length++] = leads[more] | character >> 6 * more;
    while (more--) bytes[length++] = 0x80 | (character >> 6 * more & 0x3f);
    return length;
}

void gv_text_free(struct gv_text *text) {
    free(text->data);
    *text = (struct gv_text){0};
}
