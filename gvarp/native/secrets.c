/* Masks values, tokens and passwords in commands and file names. The tracer includes this file, so that they are never
 * written; the reader uses it on older traces and on imports. Masking too much costs little, so doubtful cases are masked. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define MASK "***"
#define MAX_NAME 64
#define LEAST_TOKEN_BYTES 20
#define SPACES " \t\r\n"
#define PYTHON_FLAGS "bBdEiIOPqRsSuvx" /* the interpreter's options that take no value */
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

/* Puts MASK in the place of `start` to `end`, as far as `limit` leaves room. Returns what follows it. */
static char *mask_in_place(char *start, const char *end, const char *limit) {
    size_t room = limit - start - 1, mask = room < strlen(MASK) ? room : strlen(MASK), rest = strlen(end);
    if (rest > room - mask)
        rest = room - mask;
    memmove(start + mask, end, rest);
    memcpy(start, MASK, mask);
    start[mask + rest] = 0;
    return start + mask;
}

/* Programs open URLs by mistake, and name downloads after them. Their queries and user names may hold secrets. */
static void drop_from_url(char *name) {
    if (*name)
        name[1 + strcspn(name + 1, "?")] = 0;
    char *host = strstr(name, ":/");
    if (!host)
        return;
    host += 1 + strspn(host + 1, "/");
    const char *at = strrchr(host, '@');
    if (at)
        memmove(host, at + 1, strlen(at));
}

/* Tools such as Hydra name directories after the settings of a run. `size` is that of the buffer. */
void gv_mask_file_name(char *name, size_t size) {
    drop_from_url(name);
    for (char *c = name; *c;) {
        char *end = (char *)end_of_name(c);
        if (is_token(c, end)) {
            c = mask_in_place(c, end, name + size);
        } else if (*end == '=') {
            /* A secret may hold slashes, and so may any value that follows it in a list. */
            const char *value_end = end + strcspn(end, "/"), *last_slash = strrchr(end, '/');
            bool is_secret = names_secret(c, end);
            for (const char *next = end + 1; next < value_end; next = end_of_name(next) + 1)
                is_secret |= *end_of_name(next) == '=' && names_secret(next, end_of_name(next));
            c = mask_in_place(end + 1, is_secret && last_slash ? last_slash : value_end, name + size);
        } else {
            c = end > c ? end : c + 1;
        }
    }
}

static bool is_any_of(const char *start, const char *end, const char *set) { return start + strspn(start, set) >= end; }

static bool is_script(const char *word) {
    static const char *const suffixes[] = {".py", ".pyc", ".sh", ".bash", ".jl", ".R", ".pl", ".rb", ".lua", ".js", NULL};
    const char *suffix = strrchr(word, '.');
    return suffix && is_listed(suffix, suffixes) && *word != '-' && !strpbrk(word, SPACES QUOTES);
}

/* Such as python3.12, for the stem "python". */
static bool is_version_of(const char *program, const char *stem) {
    const char *slash = strrchr(program, '/'), *name = slash ? slash + 1 : program;
    return !strncmp(name, stem, strlen(stem)) && is_any_of(name + strlen(stem), name + strlen(name), "0123456789.tdm");
}

/* The index of the word that names the script or module which the command runs; 0 if none is known, -1 if it has none. */
static int find_script(const char *const *words, int count) {
    static const char *const interpreters[] = {"sh", "bash", "dash", "zsh", "perl", "ruby", "julia", "Rscript", "lua", NULL};
    if (is_version_of(words[0], "python") || is_version_of(words[0], "pypy")) {
        for (int i = 1; i < count; i++) {
            if (*words[i] != '-')
                return i;
            const char *option = words[i] + 1 + strspn(words[i] + 1, PYTHON_FLAGS);
            if (*option == 'm')
                return option[1] ? i : i + 1;
            if (!words[i][1] || (*option && !is_one_of(*option, "WX")))
                return -1; /* what follows is a program's text, or its arguments */
            i += *option && !option[1];
        }
    }
    for (const char *const *stem = interpreters; *stem; stem++)
        if (is_version_of(words[0], *stem) && count > 1 && *words[1] != '-')
            return 1;
    return 0;
}

/* How many of the word's first bytes are the name of an option or a setting. */
static size_t name_length(const char *previous, const char *word) {
    const char *end = end_of_name(word + strspn(word, "+~"));
    bool may_be_value = *previous == '-' && !strchr(previous, '=');
    if (*word == '-' && word[1] != '-') /* -pSECRET looks like -ntomp */
        return !word[1] ? 1 : is_upper(word[1]) || is_lower(word[1]) ? 2 : 0;
    if (end - word > MAX_NAME)
        return 0;
    if (*word == '-') {
        bool plain = is_any_of(word, end, "abcdefghijklmnopqrstuvwxyz-_.");
        bool is_secret = !plain && may_be_value && names_secret(previous, previous + strlen(previous));
        return is_secret || (*end && *end != '=') ? 0 : end - word + (*end == '=');
    }
    /* Base64 ends in equals signs. */
    return !may_be_value && end > word && *end == '=' && end[1] && end[1] != '=' ? end - word + 1 : 0;
}

/* Word `index` of a command that keeps the program, its script or module and the names of its options, but no value.
 * `out` has room for twice the word's length, and 8 bytes more. */
void gv_drop_value(const char *const *words, int count, int index, char *out) {
    const char *word = words[index], *previous = index ? words[index - 1] : "";
    gv_mask_secrets(previous, word, out);
    /* A launcher such as torchrun has options of its own before the script. */
    int script = find_script(words, count), launched = script < 0 || (script < count && is_script(words[script])) ? 0 : script + 1;
    while (launched && launched < count && !is_script(words[launched]))
        launched++;
    if (!index || index == script || index == launched) {
        gv_mask_file_name(out, 2 * strlen(word) + 8);
        return;
    }
    bool pythons_own = index < script && *word == '-' && is_any_of(word + 1, word + strlen(word), PYTHON_FLAGS "mWX");
    size_t kept = pythons_own ? strlen(out) : name_length(previous, out);
    if (out[kept])
        strcpy(out + kept, MASK);
}
