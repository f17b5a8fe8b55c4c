/* Masks tokens and passwords in a program's arguments. The tracer includes this file, so that they are never written;
 * the reader uses it on older traces and on imports. Masking too much costs little, so doubtful cases are masked. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define MASK "***"
#define MAX_NAME 64
#define LEAST_TOKEN_BYTES 20
#define SPACES " \t\r\n"
#define QUOTES "\"'"

/* A name is a secret's if it contains one of the first, ends with one of the second, or its last word is of the third. */
static const char *const anywhere[] = {"password", "passwd", "passphrase", "secret", "apikey", "accesskey", "accesstoken", NULL};
static const char *const endings[] = {"token", "credential", "credentials", "authorization", "cookie", "privatekey", NULL};
static const char *const last_words[] = {"key", "pass", "pwd", "pw", "auth", "pat", "sig", "signature", "bearer", "creds", NULL};
/* These say where a secret is kept. */
static const char *const harmless_last_words[] = {"file", "path", "dir", "stdin", NULL};
/* How the tokens of well-known services begin. */
static const char *const token_prefixes[] = {"hf_",  "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-",    "sk_",
                                             "xox",  "AKIA", "ASIA", "AIza", "eyJ",  "nvapi-",      "wandb_", "pypi-", NULL};

static bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
static bool is_alnum(char c) { return is_upper(c) || is_lower(c) || (c >= '0' && c <= '9'); }
static bool is_one_of(char c, const char *set) { return c && strchr(set, c); }
static bool in_name(char c) { return is_alnum(c) || is_one_of(c, "_-."); }

static bool is_listed(const char *word, const char *const *list) {
    while (*list && strcmp(word, *list))
        list++;
    return *list;
}

/* Of the name from `start` to `end`, in any style: HF_TOKEN, --hf-token, hfToken, auth.token. */
static bool names_secret(const char *start, const char *end) {
    char plain[MAX_NAME + 1];
    size_t length = 0, last_word = 0;
    if (end - start > MAX_NAME)
        start = end - MAX_NAME;
    for (const char *c = start; c < end; c++) {
        if (!is_alnum(*c))
            continue;
        if (c > start && (!is_alnum(c[-1]) || (is_upper(*c) && is_lower(c[-1]))))
            last_word = length;
        plain[length++] = is_upper(*c) ? *c - 'A' + 'a' : *c;
    }
    plain[length] = 0;
    if (is_listed(plain + last_word, harmless_last_words))
        return false;
    bool found = is_listed(plain + last_word, last_words);
    for (const char *const *part = anywhere; *part; part++)
        found |= strstr(plain, *part) != NULL;
    for (size_t i = 0; i < length; i++)
        found |= is_listed(plain + i, endings);
    return found;
}

static const char *end_of_name(const char *start) {
    while (in_name(*start))
        start++;
    return start;
}

/* Random characters come in both cases, or in capitals and digits. File names that begin alike seldom do. */
static bool is_token(const char *start, const char *end) {
    for (const char *const *prefix = token_prefixes; *prefix && end - start >= LEAST_TOKEN_BYTES; prefix++) {
        if (strncmp(start, *prefix, strlen(*prefix)))
            continue;
        size_t run = 0;
        for (const char *c = start; c < end; c++) {
            run = is_alnum(*c) ? run + 1 : 0;
            if (run >= LEAST_TOKEN_BYTES || (is_upper(*c) && c >= start + strlen(*prefix)))
                return true;
        }
    }
    return false;
}

struct span {
    const char *start, *end;
};

/* A value that is part of a longer text, such as a shell's script, JSON or a URL's query. */
static struct span value_at(const char *start) {
    if (*start == '\\' && is_one_of(start[1], QUOTES))
        start++;
    if (!is_one_of(*start, QUOTES))
        return (struct span){start, start + strcspn(start, SPACES QUOTES "&")};
    const char *end = start + 1;
    while (*end && *end != *start)
        end += *end == '\\' && end[1] ? 2 : 1;
    return (struct span){start + 1, end};
}

/* In `scheme://user:password@host`, `scheme://token@host` and `user:password@host`. `colon` follows a name. */
static struct span password_at(const char *colon) {
    bool url = !strncmp(colon, "://", 3);
    const char *start = colon + (url ? 3 : 1), *at = NULL, *inner_colon = NULL;
    /* Once a password has begun, it may hold anything. */
    for (const char *c = start; *c && !is_one_of(*c, SPACES) && (inner_colon || !is_one_of(*c, QUOTES "/?#")); c++) {
        if (*c == '@')
            at = c;
        if (*c == ':' && url && !inner_colon && !at)
            inner_colon = c;
    }
    return at ? (struct span){inner_colon ? inner_colon + 1 : start, at} : (struct span){0};
}

static bool is_user_option(const char *start, const char *end) {
    return (end - start == 2 && !strncmp(start, "-u", 2)) || (end - start == 6 && !strncmp(start, "--user", 6));
}

static struct span after_colon(struct span value) {
    const char *colon = memchr(value.start, ':', value.end - value.start);
    return colon ? (struct span){colon + 1, value.end} : (struct span){0};
}

/* The secret that the name from `start` to `end` is, or introduces. If `first`, its value is the rest of the argument. */
static struct span secret_at(const char *start, const char *end, bool first) {
    if (is_token(start, end))
        return (struct span){start, end};
    const char *next = end + strspn(end, QUOTES "\\");
    next += strspn(next, SPACES);
    bool assigned = is_one_of(*next, "=:") && strncmp(next, "://", 3);
    bool spaced = is_one_of(*end, SPACES) && (*start == '-' || !strncmp(start, "Bearer ", 7)) && strncmp(next, "--", 2);
    if (assigned)
        next += 1 + strspn(next + 1, SPACES);
    if ((assigned || spaced) && is_user_option(start, end))
        return after_colon(value_at(next));
    if (!(assigned || spaced) || !names_secret(start, end))
        return *end == ':' ? password_at(end) : (struct span){0};
    if (first)
        return (struct span){next, next + strlen(next)};
    /* A header's value has spaces, as in "Authorization: Basic ...". */
    return *end == ':' && !is_one_of(*next, QUOTES) ? (struct span){next, next + strcspn(next, QUOTES "\n")} : value_at(next);
}

/* `previous` is the argument before `word`, or "". `out` has room for twice the word's length, and 8 bytes more. */
void gv_mask_secrets(const char *previous, const char *word, char *out) {
    const char *option_end = end_of_name(previous), *copied = word;
    struct span secret = {0}, whole = {word, word + strlen(word)};
    if (*previous == '-' && !*option_end && strncmp(word, "--", 2))
        secret = is_user_option(previous, option_end) ? after_colon(whole) : names_secret(previous, option_end) ? whole : secret;
    bool script = !strcmp(previous, "-c");
    for (const char *c = word; *c;) {
        const char *end = end_of_name(c);
        if (secret.start == secret.end && end > c)
            secret = secret_at(c, end, c == word && !script);
        if (secret.start == secret.end) {
            c = end > c ? end : c + 1;
            continue;
        }
        memcpy(out, copied, secret.start - copied);
        out += secret.start - copied;
        memcpy(out, MASK, strlen(MASK));
        out += strlen(MASK);
        c = copied = secret.end;
        secret = (struct span){0};
    }
    strcpy(out, copied);
}
