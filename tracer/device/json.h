/* Reads JSON front to back. After the first problem, every function does nothing and loops end. */
#pragma once
#include "core/text.h"

struct gv_json {
    const char *text, *next; /* ends with a zero byte */
    const char *expected;    /* NULL while all is well; else what should stand at `next` */
};

void gv_json_fail(struct gv_json *json, const char *expected);
/* The next character that is no white space. */
char gv_json_peek(struct gv_json *json);
/* Whether an array has another element, or an object another member; `index` is how many came before. */
bool gv_json_element(struct gv_json *json, size_t index);
bool gv_json_member(struct gv_json *json, size_t index, struct gv_text *key);
/* Replaces the content of `value`. */
void gv_json_string(struct gv_json *json, struct gv_text *value);
uint32_t gv_json_count(struct gv_json *json, uint32_t most);
bool gv_json_bool(struct gv_json *json);
void gv_json_skip(struct gv_json *json);
