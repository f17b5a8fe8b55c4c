/* NVTX's nested ranges. Each binary has its own copy of NVTX, which finds us by NVTX_INJECTION64_PATH at its first call. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "core/map.h"
#include "core/text.h"
#include "device/device.h"
#include "regions/nvtx_abi.h"
#include "regions/ranges.h"

#define MAX_REGISTERED 65536
#define SITE __builtin_return_address(0)

/* Domains of libraries that mark their own calls, which are no part of the program's structure. */
static const char *const library_domains[] = {"NCCL", "CCCL", "NVSHMEM"};
static const char program_domain, library_domain; /* their addresses are the handles */

static const char *to_utf8(char text[GV_MAX_RANGE_NAME], const wchar_t *wide) {
    size_t length = 0;
    for (; wide && *wide && length + GV_MAX_UTF8_BYTES < GV_MAX_RANGE_NAME; wide++) length += gv_encode_utf8(text + length, *wide);
    text[length] = 0;
    return text;
}

static const void *create_domain(const char *name) {
    for (size_t i = 0; name && i < GV_LENGTH(library_domains); i++)
        if (!strcmp(name, library_domains[i])) return &library_domain;
    return &program_domain;
}

static const void *create_domain_wide(const wchar_t *name) { return create_domain(to_utf8((char[GV_MAX_RANGE_NAME]){0}, name)); }

/* The handle is a copy of the text, which NVTX never frees. A program may register a name in every step. */
static const char *register_text(const void *domain, const char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct gv_map copies;
    (void)domain;
    if (!text || !gv_device_wanted()) return ""; /* nor in a forked child, whose copy of the lock may be held */
    GV_PROTECT_CALLER;
    uint64_t key = gv_hash_text(0, text);
    pthread_mutex_lock(&lock);
    char *copy = (char *)(uintptr_t)gv_map_get(&copies, key);
    if (!copy && copies.count < MAX_REGISTERED && (copy = strndup(text, GV_MAX_RANGE_NAME)))
        gv_map_put(&copies, key, (uintptr_t)copy);
    pthread_mutex_unlock(&lock);
    return copy ? copy : "(other regions)";
}

static const char *register_wide(const void *domain, const wchar_t *text) {
    return register_text(domain, to_utf8((char[GV_MAX_RANGE_NAME]){0}, text));
}

static int push_message(int type, const void *message, void *site) {
    char text[GV_MAX_RANGE_NAME];
    bool is_text = type == NVTX_ASCII || type == NVTX_REGISTERED;
    gv_range_push(is_text ? message : type == NVTX_UNICODE ? to_utf8(text, message) : NULL, site);
    return NVTX_NO_LEVEL;
}

static int push_attributes(const struct nvtx_attributes *range, void *site) {
    bool whole = range && range->size >= sizeof *range;
    return push_message(whole ? range->message_type : 0, whole ? range->message : NULL, site);
}

static int push_ascii(const char *name) { return push_message(NVTX_ASCII, name, SITE); }

static int push_wide(const wchar_t *name) { return push_message(NVTX_UNICODE, name, SITE); }

static int push(const struct nvtx_attributes *range) { return push_attributes(range, SITE); }

static int push_in(const void *domain, const struct nvtx_attributes *range) {
    return domain == &library_domain ? NVTX_NO_LEVEL : push_attributes(range, SITE);
}

static int pop(void) {
    gv_range_pop(SITE);
    return NVTX_NO_LEVEL;
}

static int pop_in(const void *domain) {
    if (domain != &library_domain) gv_range_pop(SITE);
    return NVTX_NO_LEVEL;
}

static bool lies_in_nccl(const void *address) {
    Dl_info place;
    return dladdr(address, &place) && !strncmp(basename(place.dli_fname), "libnccl", 7);
}

/* Returning 0 makes all of that binary's NVTX calls do nothing, as without a tool. */
GV_EXPORT int InitializeInjectionNvtx2(const void *(*get_export_table)(uint32_t)) {
    static const struct {
        int module;
        unsigned index;
        nvtx_function function;
    } hooks[] = {
        {NVTX_CORE, NVTX_PUSH_EX, (nvtx_function)push},
        {NVTX_CORE, NVTX_PUSH_A, (nvtx_function)push_ascii},
        {NVTX_CORE, NVTX_PUSH_W, (nvtx_function)push_wide},
        {NVTX_CORE, NVTX_POP, (nvtx_function)pop},
        {NVTX_CORE2, NVTX_DOMAIN_PUSH_EX, (nvtx_function)push_in},
        {NVTX_CORE2, NVTX_DOMAIN_POP, (nvtx_function)pop_in},
        {NVTX_CORE2, NVTX_REGISTER_A, (nvtx_function)register_text},
        {NVTX_CORE2, NVTX_REGISTER_W, (nvtx_function)register_wide},
        {NVTX_CORE2, NVTX_DOMAIN_CREATE_A, (nvtx_function)create_domain},
        {NVTX_CORE2, NVTX_DOMAIN_CREATE_W, (nvtx_function)create_domain_wide},
    };
    if (!gv_device_wanted() || lies_in_nccl(get_export_table)) return 0;
    const struct nvtx_callbacks *callbacks = get_export_table(NVTX_CALLBACKS_TABLE);
    if (!callbacks) return 0;
    for (size_t i = 0; i < GV_LENGTH(hooks); i++) {
        nvtx_function **table;
        unsigned count;
        if (callbacks->get_table(hooks[i].module, &table, &count) && hooks[i].index < count && table[hooks[i].index])
            *table[hooks[i].index] = hooks[i].function;
    }
    return 1;
}
