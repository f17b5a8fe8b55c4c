#include "device/json.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 64

void gv_json_fail(struct gv_json *json, const char *expected) {
    if (!json->expected) json->expected = expected;
}

char gv_json_peek(struct gv_json *json) {
    if (json->expected) return 0;
    json->next += strspn(json->next, " \t\r\n");
    return *json->next;
}

static bool take(struct gv_json *json, const char *word) {
    if (!gv_json_peek(json) || strncmp(json->next, word, strlen(word))) return false;
    json->next += strlen(word);
    return true;
}

static bool goes_on(struct gv_json *json, size_t index, bool object) {
    if (!index && !take(json, object ? "{" : "[")) gv_json_fail(json, object ? "an object" : "a list");
    if (take(json, object ? "}" : "]")) return false;
    if (index && !take(json, ",")) gv_json_fail(json, object ? "',' or '}'" : "',' or ']'");
    return !json->expected;
}

bool gv_json_element(struct gv_json *json, size_t index) { return goes_on(json, index, false); }

bool gv_json_member(struct gv_json *json, size_t index, struct gv_text *key) {
    if (!goes_on(json, index, true)) return false;
    gv_json_string(json, key);
    if (!take(json, ":")) gv_json_fail(json, "':'");
    return !json->expected;
}

/* -1 unless a \uXXXX stands there. */
static long code_unit(const char *text) {
    char digits[5] = {0};
    if (strncmp(text, "\\u", 2) || strspn(strncpy(digits, text + 2, 4), "0123456789abcdefABCDEF") < 4) return -1;
    return strtol(digits, NULL, 16);
}

static void append_utf8(struct gv_text *value, long code) {
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {more ? 0xff80 >> more | code >> 6 * more : code};
    for (int i = 1; i <= more; i++) bytes[i] = 0x80 | (code >> 6 * (more - i) & 0x3f);
    gv_text_append(value, bytes, more + 1);
}

static void read_escape(struct gv_json *json, struct gv_text *value) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = json->next[1] ? strchr(letters, json->next[1]) : NULL;
    long code = letter ? meanings[letter - letters] : code_unit(json->next);
    if (code < 0) return gv_json_fail(json, "a valid escape");
    json->next += letter ? 2 : 6;
    if (code >> 10 == 0x36 && code_unit(json->next) >> 10 == 0x37) { /* a surrogate pair */
        code = 0x10000 + ((code & 0x3ff) << 10 | (code_unit(json->next) & 0x3ff));
        json->next += 6;
    }
    append_utf8(value, code);
}

void gv_json_string(struct gv_json *json, struct gv_text *value) {
    value->length = 0;
    if (!take(json, "\"")) gv_json_fail(json, "a string");
    while (!json->expected) {
        size_t plain = strcspn(json->next, "\"\\\n");
        gv_text_append(value, json->next, plain);
        json->next += plain;
        if (*json->next != '\\') break;
        read_escape(json, value);
    }
    if (*json->next == '\n' || !take(json, "\"")) gv_json_fail(json, "a closing quote");
    gv_text_append(value, "", 1); /* so that an empty string has data too */
    if (value->failed) gv_json_fail(json, "a string that fits in memory");
}

uint32_t gv_json_count(struct gv_json *json, uint32_t most) {
    size_t digits = gv_json_peek(json) ? strspn(json->next, "0123456789") : 0;
    unsigned long count = digits ? strtoul(json->next, NULL, 10) : 0;
    if (!digits || count > most || strspn(json->next + digits, ".eE")) gv_json_fail(json, "a small whole number");
    else json->next += digits;
    return count;
}

bool gv_json_bool(struct gv_json *json) {
    if (take(json, "true")) return true;
    if (!take(json, "false")) gv_json_fail(json, "true or false");
    return false;
}

static void skip(struct gv_json *json, struct gv_text *scratch, int depth) {
    char first = gv_json_peek(json);
    size_t number = first ? strspn(json->next, "+-.0123456789eE") : 0;
    if (depth > MAX_DEPTH) gv_json_fail(json, "less nesting");
    else if (first == '{')
        for (size_t i = 0; gv_json_member(json, i, scratch); i++) skip(json, scratch, depth + 1);
    else if (first == '[')
        for (size_t i = 0; gv_json_element(json, i); i++) skip(json, scratch, depth + 1);
    else if (first == '"') gv_json_string(json, scratch);
    else if (number) json->next += number;
    else if (!take(json, "true") && !take(json, "false") && !take(json, "null")) gv_json_fail(json, "a value");
}

void gv_json_skip(struct gv_json *json) {
    struct gv_text scratch = {0};
    skip(json, &scratch, 0);
    gv_text_free(&scratch);
}
