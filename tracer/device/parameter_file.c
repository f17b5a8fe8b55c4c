#include "device/parameter_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/descriptor.h"
#include "device/json.h"

#define MAX_FILE_MIB 256

struct reader {
    struct gv_json json;
    struct gv_text key, name, fields;
};

static bool key_is(const struct reader *reader, const char *key) { return !strcmp(reader->key.data, key); }

static void read_field(struct reader *reader) {
    struct gv_json *json = &reader->json;
    struct gv_field field = {.param = UINT32_MAX, .offset = UINT32_MAX};
    for (size_t i = 0; gv_json_member(json, i, &reader->key); i++) {
        if (key_is(reader, "param")) field.param = gv_json_count(json, GV_MAX_PARAMETER_BYTES);
        else if (key_is(reader, "offset")) field.offset = gv_json_count(json, GV_MAX_PARAMETER_BYTES);
        else if (key_is(reader, "size")) field.size = gv_json_count(json, GV_MAX_PARAMETER_BYTES);
        else gv_json_skip(json);
    }
    if (field.param == UINT32_MAX || field.offset == UINT32_MAX || !field.size)
        gv_json_fail(json, "\"param\", \"offset\" and a \"size\" above 0");
    gv_text_append(&reader->fields, (const char *)&field, sizeof field);
}

static void read_kernel(struct reader *reader, void (*found)(const struct gv_listed_kernel *)) {
    struct gv_json *json = &reader->json;
    struct gv_listed_kernel kernel = {0};
    bool has_critical = false;
    reader->fields.length = reader->name.length = 0;
    for (size_t i = 0; gv_json_member(json, i, &reader->key); i++) {
        if (key_is(reader, "name")) gv_json_string(json, &reader->name);
        else if (key_is(reader, "data_dependent")) kernel.data_dependent = gv_json_bool(json);
        else if (!key_is(reader, "critical")) gv_json_skip(json);
        else
            for (has_critical = true, kernel.critical_count = 0; gv_json_element(json, kernel.critical_count); kernel.critical_count++)
                read_field(reader);
    }
    if (!reader->name.length || !has_critical) gv_json_fail(json, "a kernel's \"name\" and \"critical\"");
    if (reader->fields.failed) gv_json_fail(json, "a list that fits in memory");
    kernel.name = reader->name.data;
    kernel.critical = (const void *)reader->fields.data;
    if (found && !json->expected) found(&kernel);
}

static bool parse(const char *text, size_t bytes, void (*found)(const struct gv_listed_kernel *), struct gv_text *problem) {
    struct reader reader = {.json = {text, text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3), NULL}};
    struct gv_json *json = &reader.json;
    bool has_kernels = false;
    for (size_t i = 0; gv_json_member(json, i, &reader.key); i++) {
        bool is_list = key_is(&reader, "kernels");
        has_kernels |= is_list;
        if (!is_list) gv_json_skip(json);
        for (size_t k = 0; is_list && gv_json_element(json, k); k++) read_kernel(&reader, found);
    }
    if (!has_kernels) gv_json_fail(json, "a \"kernels\" list");
    if (gv_json_peek(json) || json->next != text + bytes) gv_json_fail(json, "the end of the file");
    if (json->expected) {
        const char *line_start = text;
        size_t line = 1;
        for (const char *c = text; c < json->next; c++)
            if (*c == '\n') line++, line_start = c + 1;
        gv_text_printf(problem, "expected %s by line %zu, column %td", json->expected, line, json->next - line_start + 1);
    }
    gv_text_free(&reader.key), gv_text_free(&reader.name), gv_text_free(&reader.fields);
    return !json->expected;
}

struct loading {
    const char *path;
    struct gv_text *text, *problem;
};

static void load(void *state) {
    const struct loading *loading = state;
    struct gv_text *text = loading->text, *problem = loading->problem;
    struct stat status;
    char block[8192];
    int fd = open(loading->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t bytes = 0;
    if (fd < 0 || fstat(fd, &status)) bytes = -1;
    else if (!S_ISREG(status.st_mode)) gv_text_printf(problem, "it is not a regular file");
    else if (status.st_size > MAX_FILE_MIB << 20) gv_text_printf(problem, "it has over %d MiB", MAX_FILE_MIB);
    else
        while ((bytes = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0) gv_text_append(text, block, bytes);
    if (bytes < 0) gv_text_printf(problem, "%s", strerror(errno));
    if (fd >= 0) close(fd);
    if (!problem->length && text->length && memchr(text->data, 0, text->length))
        gv_text_printf(problem, "it is not UTF-8 text, but UTF-16 or binary; save it as UTF-8");
    if (!problem->length && (text->failed || !text->length)) gv_text_printf(problem, text->failed ? "memory ran out" : "it is empty");
}

bool gv_read_parameter_file(const char *path, void (*found)(const struct gv_listed_kernel *), struct gv_text *problem) {
    struct gv_text text = {0};
    gv_run_aside(load, &(struct loading){path, &text, problem});
    bool good = !problem->length && text.data && parse(text.data, text.length, found, problem);
    gv_text_free(&text);
    return good;
}
